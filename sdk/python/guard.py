"""Judges a run in the agent's own process, and acts as far as its owner allows."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace

from runvitals.client.clock import Blocking, Clock, complete
from runvitals.client.containment import log, log_failure
from runvitals.client.delivery.backlog import ends_briefly
from runvitals.client.delivery.encoding import as_received
from runvitals.client.values import Recent
from runvitals.digests import BegunCall
from runvitals.errors import RunvitalsError
from runvitals.events import Action, ActionStarted, Event, Heartbeat, Order
from runvitals.messages.usage import load_prices
from runvitals.tables.checks import CHECKS
from runvitals.tables.engine import RunFold
from runvitals.tables.guarding import Decision, GuardState, Permission, hold
from runvitals.tables.policy import DEFAULT_POLICY, Policy, read_policy
from runvitals.tables.run import Run
from runvitals.tables.story import findings
from runvitals.verdicts import SEVERITY_RANK, needs_a_person

__all__ = ["Decision", "Guard"]

REMEMBERED_RUNS = 1000

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# A forked child may inherit the lock from a thread that it does not have.
_LOCK_TIMEOUT_S = 2.0


class Guard:
    """Give it to a run or an adapter as `guard=`. One serves any number of runs, threads and tasks.

    It nudges a model that loops, and holds a call that may repeat a side effect. It ends the run `stop_after`
    further steps without recovery, or with `stop_over_budget`. With `remote` it obeys the server's orders.
    In `shadow` it only reports. `approve` is asked before each action.
    `policy` is a policy file's path, by default RUNVITALS_POLICY. Unusable settings raise here.
    """

    def __init__(
        self,
        policy: str | os.PathLike[str] | Policy | None = None,
        *,
        nudge: bool = True,
        hold: bool = True,
        stop_after: int | None = None,
        stop_over_budget: bool = False,
        remote: bool = False,
        shadow: bool = False,
        approve: Callable[[Decision], object] | None = None,
    ) -> None:
        if stop_after is not None and (type(stop_after) is not int or stop_after < 0):
            raise RunvitalsError("a guard's stop_after must be a whole number of steps, from 0")
        policy = policy or os.environ.get("RUNVITALS_POLICY") or DEFAULT_POLICY
        self._fold = RunFold(policy if isinstance(policy, Policy) else read_policy(Path(policy).expanduser()))
        self._permission = Permission(
            nudge=nudge,
            stop_after=stop_after,
            stop_over_budget=stop_over_budget,
            shadow=shadow,
            hold=hold,
            remote=remote and not shadow,
        )
        self._approve = approve
        # A guard judges each model call at once, with its price.
        threading.Thread(target=load_prices, name="runvitals-prices", daemon=True).start()
        self._recent = Recent[str, GuardedRun](REMEMBERED_RUNS)

    def _guarded(self, run_id: str) -> "GuardedRun":
        """A run that goes on under its id, as after an approval, is judged with what came before."""
        guarded = self._recent.pop(run_id, None) or GuardedRun(self._fold, self._permission, self._approve)
        self._recent[run_id] = guarded
        return guarded


class GuardedRun:
    """One run's fold, and what the guard has done about it.

    After any failure of its own it knows nothing and does nothing, and the agent goes on.
    """

    def __init__(
        self, fold: RunFold, permission: Permission, approve: Callable[[Decision], object] | None
    ) -> None:
        self._fold, self.permission, self._approve = fold, permission, approve
        self._lock = threading.RLock()
        self._run: Run | None = None
        self._state = GuardState()
        self._start: ActionStarted | None = None
        self._failed = False

    def take(self, event: Event) -> None:
        self._safely(self._take, event)

    def verdict(self, now: float) -> str | None:
        """The worst alarm that stands, else how it stopped, else what the `loop` check says."""
        return self._safely(self._verdict, now)

    def receive(self, order: Order) -> None:
        self._safely(self._state.receive, order)

    def decide(self, now: float, can_speak: bool) -> Decision | None:
        return self._approved(self._safely(self._decide, now, can_speak))

    def hold(self, call: BegunCall) -> Decision | None:
        return self._approved(self._safely(self._hold, call))

    def _approved(self, decision: Decision | None) -> Decision | None:
        """What the owner refuses comes back as a decision in shadow."""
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
        if self._start is not None and type(event) is Action and ends_briefly(self._start, event):
            self._start = None
        self._apply_start()
        if type(event) is ActionStarted:
            self._start = event
        else:
            self._apply(event)

    def _apply_start(self) -> None:
        start, self._start = self._start, None
        if start:
            self._apply(start)

    def _apply(self, event: Event) -> None:
        event = as_received(event)
        self._run = self._fold.apply(self._run, event, event.ts, [])
        if self._run:
            self._state.note(event, self._run)

    def _catch_up(self, run: Run, now: float) -> Run:
        """Fire the timers that are due. Whoever asks from inside the process shows that it lives."""
        if run.due_at < now:
            if run.task.stop.final is None:
                self._take(Heartbeat(run_id=run.run_id, ts=now))
            else:
                self._fold.tick(run, now, [])
        return self._run or run

    def _verdict(self, now: float) -> str | None:
        if self._run is None:
            return None
        run = self._catch_up(self._run, now)
        alarms = [
            (-SEVERITY_RANK[found.severity], CHECKS[check].rank, found.verdict)
            for (check, _), found in findings(run).items()
            if needs_a_person(found.severity)
        ]
        return min(alarms)[-1] if alarms else (run.loop if run.task.stop.final is None else run.stop).verdict

    def _decide(self, now: float, can_speak: bool) -> Decision | None:
        self._apply_start()
        if self._run is None:
            return None
        if self._state.orders:  # They lapse by the run's clock.
            self._apply(Heartbeat(run_id=self._run.run_id, ts=now))
        return self._state.decide(self._catch_up(self._run, now), self.permission, can_speak)

    def _hold(self, call: BegunCall) -> Decision | None:
        self._apply_start()
        run = self._run
        return hold(run, self.permission, call.tool, call.signature, call.access) if run else None

    def _is_approved(self, decision: Decision) -> bool:
        try:
            return self._approve is None or bool(complete(Blocking(Clock()).call(self._approve, decision)))
        except Exception as error:
            log_failure("the guard's approve callback", error)
            return False
