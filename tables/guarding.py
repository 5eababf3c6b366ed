"""When a guard nudges the model or ends the run. `Guard`, the hooks and `replay --guard` all decide here."""

import re
from typing import Literal

from msgspec import Struct

from runvitals.events import Action, Event, GuardActed, ModelCall, RunStarted, RunStopped, UserInput
from runvitals.tables.checks import Status, loop
from runvitals.tables.loop.window import Stale
from runvitals.tables.run import Run
from runvitals.verdicts import GUARD_NOTE_PREFIX, needs_a_person

MAX_NUDGES = 2
STEPS_BETWEEN_NUDGES = 2

# Seven clicks on "next month", and a quick poller, look just like these.
_MAY_BE_WORK = ("stuck_loop:acknowledged", "stuck_loop:natural_restarts")
# A tool's name comes from whoever serves the tool, so only a plain one is repeated to the model.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_ADVICE = "Doing it again will not help. Change your approach, or stop and say what is blocking you."
_WHY_STOPPED = {"stuck_loop": "it kept repeating itself", "over_budget": "it is over its budget"}


class Permission(Struct, frozen=True, kw_only=True):
    """What the agent's owner allows."""

    nudge: bool = True
    stop_after: int | None = None
    """Steps without recovery, counted from when the model could first have been told."""
    stop_over_budget: bool = False
    shadow: bool = False


class Decision(Struct, frozen=True, kw_only=True):
    """In `shadow` it is only reported, and nothing is done."""

    run_id: str
    action: Literal["nudge", "stop"]
    verdict: str
    text: str
    """The note for the model, or why the run ends."""
    shadow: bool

    @property
    def detail(self) -> str:
        """Of the `run_stopped`, whose cause is `stop_condition`."""
        return f"guard:{self.verdict}"

    def event(self, ts: float) -> GuardActed:
        return GuardActed(
            run_id=self.run_id, ts=ts, action=self.action, verdict=self.verdict, shadow=self.shadow or None
        )


class GuardState(Struct, array_like=True, gc=False):
    """What a guard keeps of one run. Fields are stored by position: add new ones last, with a default."""

    steps: int = 0
    """Tool calls, and replies that called no tool."""
    loop_seen_at: int | None = None
    nudges: int = 0
    nudged_at: int = 0
    stopped: bool = False
    budget_waived: bool = False
    run_ended: bool = False
    last_turn: tuple[int | None, int] | None = None
    """Its `loop_seen_at` and `nudges`, until it is known whether a person began this one."""
    last_step_repeats: bool = True
    """False for a call with no digest to judge it by, and for a reply that is new."""

    def note(self, event: Event, run: Run) -> None:
        """Call it after the fold has applied each event."""
        if type(event) is Action or (type(event) is ModelCall and event.reply):
            self.steps += 1
            self.last_step_repeats = _may_repeat(event, run)
            if run.loop.verdict == "working":
                self.loop_seen_at = None
        elif type(event) is UserInput:
            window = run.task.window  # The fold empties it for a person's input, and for no other.
            if not (event.automatic or window.steps or window.replies) and self.loop_seen_at is not None:
                self.loop_seen_at = self.nudged_at = self.steps
        elif type(event) is RunStopped:
            self.run_ended = run.task.stop.final is not None
        elif type(event) is RunStarted and self.run_ended and run.task.stop.final is None:
            self.last_turn, self.loop_seen_at, self.nudges = (self.loop_seen_at, self.nudges), None, 0
            self.stopped = self.budget_waived = self.run_ended = False
        # Or a harness could keep a loop going for ever, with a nudge at each lap.
        if self.last_turn is not None and type(event) in (UserInput, Action, ModelCall):
            if run.loop.verdict == "stuck_loop":
                self.loop_seen_at, self.nudges = self.last_turn
            self.last_turn = None

    def decide(self, run: Run, permission: Permission) -> Decision | None:
        """Call it when the model is about to be asked. Each decision is returned once."""
        if self.stopped or run.task.stop.final is not None:
            return None
        over_budget = (
            permission.stop_over_budget and not self.budget_waived and _stands(run.spend, "over_budget")
        )
        if over_budget and not _is_amid_an_effect(run):
            return self._stop(run, "over_budget", permission)
        if not _stands(run.loop, "stuck_loop"):
            return None
        if self.last_turn is not None:
            (self.loop_seen_at, self.nudges), self.last_turn = self.last_turn, None
        is_fresh = self.loop_seen_at is None
        if self.loop_seen_at is None:
            self.loop_seen_at = self.steps
        if run.task.window.new_results_in_a_row or not self.last_step_repeats:  # It may be getting out.
            return None
        is_spent = (
            permission.stop_after is not None and self.steps - self.loop_seen_at >= permission.stop_after
        )
        if is_spent and not _may_be_work(run) and not _is_amid_an_effect(run):
            return self._stop(run, "stuck_loop", permission)
        is_due = is_fresh or not self.nudges or self.steps - self.nudged_at >= STEPS_BETWEEN_NUDGES
        if not (permission.nudge and is_due and self.nudges < MAX_NUDGES):
            return None
        self.nudges, self.nudged_at = self.nudges + 1, self.steps
        text = f"{GUARD_NOTE_PREFIX} {_what_repeats(run)} {_ADVICE}"
        return Decision(
            run_id=run.run_id, action="nudge", verdict="stuck_loop", text=text, shadow=permission.shadow
        )

    def overrule(self, stop: Decision) -> None:
        """The owner refused a stop. A loop gets its steps afresh, and a budget is not raised again."""
        self.stopped = False
        if stop.verdict == "over_budget":
            self.budget_waived = True
        else:
            self.loop_seen_at = self.steps

    def _stop(self, run: Run, verdict: str, permission: Permission) -> Decision:
        self.stopped = True
        text = f"{GUARD_NOTE_PREFIX} The guard ended this run, because {_WHY_STOPPED[verdict]}."
        return Decision(
            run_id=run.run_id, action="stop", verdict=verdict, text=text, shadow=permission.shadow
        )


def _may_repeat(step: Action | ModelCall, run: Run) -> bool:
    if type(step) is Action:
        return bool(step.signature and (step.result or step.error_class or step.progress))
    return run.task.window.last_reply_repeats()


def _may_be_work(run: Run) -> bool:
    """So may an answer that recurs between new writes and is no failure, such as a build that passes."""
    found, last = run.task.window.loop, run.task.last_action
    passes_again = isinstance(found, Stale) and found.despite_writes and not (last and last.error_class)
    return passes_again or run.loop.row in _MAY_BE_WORK


def _stands(status: Status, verdict: str) -> bool:
    """A policy that makes a verdict no alarm also keeps the guard from acting on it."""
    return status.verdict == verdict and needs_a_person(status.severity)


def _is_amid_an_effect(run: Run) -> bool:
    """From its intent until it is settled, or until its doubt is overdue and so a person's to settle."""
    return any(
        effect.status.row in ("pending", "indeterminate")
        or (effect.status.row == "unsafe_retry" and effect.transport is None)
        for effect in run.effects.entries.values()
        if effect.intent is not None
    )


def _what_repeats(run: Run) -> str:
    evidence = loop.explain(run, run.loop.row or "").evidence
    tools = dict.fromkeys(evidence.get("tools") or [evidence.get("tool") or ""])
    names = f" ({', '.join(tools)})" if all(map(_PLAIN_NAME.fullmatch, tools)) else ""
    match evidence.get("rule"):
        case "cycle":
            return f"You are repeating the same tool calls{names}, and they bring nothing new."
        case "reply":
            return "You are giving the same reply again and again."
        case "restart":
            return "This task has been started several times, and has got no further."
    return f"Your recent tool calls{names} keep bringing back answers that you have already had."
