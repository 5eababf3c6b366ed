"""One guarded run: its fold, and what the guard has done about it."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace

from runvitals.client.clock import Clock
from runvitals.client.containment import log, log_failure
from runvitals.client.delivery.backlog import ends_briefly
from runvitals.client.delivery.encoding import as_received
from runvitals.client.modes import Blocking, complete
from runvitals.errors import RunvitalsError
from runvitals.events import Action, ActionStarted, Event, Heartbeat
from runvitals.tables.checks import CHECKS
from runvitals.tables.fold import apply_event, apply_tick
from runvitals.tables.guarding import Decision, GuardState, Permission
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import SEVERITY_RANK, VerdictChange

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# A forked child may inherit the lock from a thread that it does not have.
_LOCK_TIMEOUT_S = 2.0


class Watch:
    """After any failure of its own it knows nothing and does nothing, and the agent goes on."""

    def __init__(
        self, policy: Policy, permission: Permission, approve: Callable[[Decision], object] | None
    ) -> None:
        self._policy, self._permission, self._approve = policy, permission, approve
        self._lock = threading.RLock()
        self._run: Run | None = None
        self._state = GuardState()
        self._alarms: dict[tuple[str, str | None], VerdictChange] = {}
        self._start: ActionStarted | None = None
        self._failed = False

    def take(self, event: Event) -> None:
        self._safely(self._take, event)

    def verdict(self, now: float) -> str | None:
        """The worst alarm that stands, else how it stopped, else what the `loop` check says."""
        return self._safely(self._verdict, now)

    def decide(self, now: float, may_nudge: bool) -> Decision | None:
        """What the owner refuses comes back as a decision in shadow."""
        permission = self._permission if may_nudge else replace(self._permission, nudge=False)
        decision = self._safely(self._decide, now, permission)
        if decision is None:
            return None
        if not self._is_approved(decision) and not decision.shadow:
            decision = replace(decision, shadow=True)
            if decision.action == "stop":
                self._safely(self._state.overrule, decision)
        level, mood = (logging.WARNING, "would have made") if decision.shadow else (logging.INFO, "made")
        told = "runvitals: the guard %s a %s in run %r, on %s"
        log.log(level, told, mood, decision.action, decision.run_id, decision.verdict)
        return decision

    def _safely(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T | None:
        if self._failed:
            return None
        try:
            if not self._lock.acquire(timeout=_LOCK_TIMEOUT_S):
                raise RunvitalsError("its state is locked")
            try:
                return work(*arguments)
            finally:
                self._lock.release()
        except Exception as error:
            self._failed = True
            log_failure("the guard", error)
            return None

    def _take(self, event: Event) -> None:
        """A call's start is held back, since that of a brief call need not be judged at all."""
        if self._start is not None and not (type(event) is Action and ends_briefly(self._start, event)):
            self._apply(self._start)
        if type(event) is ActionStarted:
            self._start = event
        else:
            self._start = None
            self._apply(event)

    def _apply(self, event: Event) -> None:
        changes: list[VerdictChange] = []
        event = as_received(event)
        self._run = apply_event(self._run, event, event.ts, self._policy, changes)
        self._state.note(event, self._run)
        if changes:
            self._keep_alarms(changes)

    def _catch_up(self, run: Run, now: float) -> Run:
        """Fire the timers that are due. Whoever asks from inside the process shows that it lives."""
        if run.due_at < now:
            if run.task.stop.final is None:
                self._take(Heartbeat(run_id=run.run_id, ts=now))
            else:
                changes: list[VerdictChange] = []
                apply_tick(run, now, changes)
                self._keep_alarms(changes)
        return self._run or run

    def _keep_alarms(self, changes: list[VerdictChange]) -> None:
        for change in changes:
            if needs_a_person(change.severity):
                self._alarms[change.check, change.subject] = change
            else:
                self._alarms.pop((change.check, change.subject), None)

    def _verdict(self, now: float) -> str | None:
        if self._run is None:
            return None
        run = self._catch_up(self._run, now)
        if self._alarms:
            return min(self._alarms.values(), key=_worst_first).to
        return (run.loop if run.task.stop.final is None else run.stop).verdict

    def _decide(self, now: float, permission: Permission) -> Decision | None:
        return self._state.decide(self._catch_up(self._run, now), permission) if self._run else None

    def _is_approved(self, decision: Decision) -> bool:
        try:
            return self._approve is None or bool(complete(Blocking(Clock()).call(self._approve, decision)))
        except Exception as error:
            log_failure("the guard's approve callback", error)
            return False


def _worst_first(alarm: VerdictChange) -> tuple[int, int]:
    return -SEVERITY_RANK[alarm.severity], CHECKS[alarm.check].rank
