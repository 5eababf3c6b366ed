"""A run's actions as a timeline, with what was new in each and where its loops lie."""

from bisect import bisect_left
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from runvitals.events import Action
from runvitals.streams.server.view.state import when
from runvitals.tables.checks.loop import loop_so_far
from runvitals.tables.task import Task

Loop = dict[str, Any]


class Step(msgspec.Struct, kw_only=True, gc=False):
    position: int
    task: int
    """Counts the run's fresh starts, at each of which `step` begins again."""
    step: int
    at: str | None
    tool: str
    signature: str | None
    basis: Literal["progress", "result", "error_class"] | None
    evidence: str | None
    is_new: bool
    error_class: str | None
    attempt: int | None
    batch: str | int | None
    lap: int | None = None
    """Counted from 1, for the steps of a cycle."""
    loop: int | None = None
    """The first step of that cycle."""


class Timeline:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._loops: list[tuple[int, Loop]] = []
        """Each with the number of its task."""
        self._task: Task | None = None
        self._task_number = -1
        self._has_news = False

    def note(self, position: int, action: Action | None, task: Task, has_news: bool) -> None:
        """After each event. News that no action brought is put down to the next one, as the fold does."""
        if task is not self._task:
            self._task, self._task_number = task, self._task_number + 1
        self._has_news |= has_news
        if action:
            self.steps.append(self._step(position, action, task.steps))
            self._has_news = False
        if loop := loop_so_far(task):
            if self._loops and _is_same(self._loops[-1], (self._task_number, loop)):
                self._loops.pop()
            self._loops.append((self._task_number, loop))

    def describe(self, task: Task, missed: int, before: float, limit: int) -> dict[str, Any]:
        """`task` is the fold's own, which had counted `missed` steps when this timeline began."""
        number = max(0, self._task_number)
        shift = {number: missed}
        loops = [(of, _shifted(loop, shift.get(of, 0))) for of, loop in self._loops]
        if present := loop_so_far(task):
            loops = [*loops[: -1 if self._task and self._task.standing_loop() else None], (number, present)]
        end = bisect_left(self.steps, before, key=attrgetter("position"))
        steps = [
            replace(one, step=one.step + shift.get(one.task, 0))
            for one in self.steps[max(0, end - limit) : end]
        ]
        for of, loop in loops:
            _mark_laps(steps, of, loop)
        state = "over" if not present else "stands" if task.stop.final is None else "ended"
        return {
            "steps": steps,
            "older_steps": steps[0].position if end > limit else None,
            "loop": loops[-1][1] | {"state": state, "earlier": len(loops) - 1} if loops else None,
        }

    def _step(self, position: int, action: Action, number: int) -> Step:
        return Step(
            position=position,
            task=self._task_number,
            step=number,
            at=when(action.ts),
            tool=action.tool,
            signature=action.signature,
            basis=next((one for one in ("progress", "result", "error_class") if getattr(action, one)), None),
            evidence=action.progress or action.result or action.error_class,
            is_new=self._has_news,
            error_class=action.error_class,
            attempt=action.attempt,
            batch=action.batch,
        )


def _is_same(earlier: tuple[int, Loop], later: tuple[int, Loop]) -> bool:
    """A loop of restarts spans tasks, and has no steps."""
    (task, one), (other_task, other) = earlier, later
    return one.get("first_step") == other.get("first_step") and (
        task == other_task or "first_step" not in one
    )


def _shifted(loop: Loop, by: int) -> Loop:
    return loop | {name: loop[name] + by for name in ("first_step", "last_step") if name in loop}


def _mark_laps(steps: list[Step], task: int, loop: Loop) -> None:
    if "period" not in loop or "first_step" not in loop:
        return
    first = loop["first_step"]
    for step in steps:
        if step.task == task and first <= step.step <= loop["last_step"]:
            step.lap, step.loop = (step.step - first) // loop["period"] + 1, first
