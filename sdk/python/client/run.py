"""One task of one agent, from its start to its stop."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from runvitals.client.calls import is_from_tool
from runvitals.client.channel import CURRENT, Channel, LivingRun, Reporter
from runvitals.client.clock import Awaiting, Blocking, complete
from runvitals.client.containment import contained, log_failure
from runvitals.client.reports import (
    Reports,
    RunOptions,
    deadline_of,
    report_unknown,
    start_fields,
)
from runvitals.client.values import Duration, as_id, as_number
from runvitals.client.waits import ChildrenLease, OutOfTime, Stage
from runvitals.digests import BegunCall
from runvitals.errors import RunvitalsError
from runvitals.events import Heartbeat, Order, RunStarted, RunStopped
from runvitals.messages.reasons import StopCause

if TYPE_CHECKING:  # The guard loads only for those who make one.
    from runvitals.guard import Decision, Guard, GuardedRun

# Releasing any lease ends a pause, even one that was never taken.
_NO_LEASE = "pause"
# A timer set for the deadline may fire this much before the wall clock gets there.
TIMER_SLACK_S = 0.05
_MAX_LINKS = 16


class StopDetails(TypedDict, total=False):
    detail: str | None
    steps: int | None
    last_tools: Sequence[str] | None


class GuardStop(RunvitalsError):
    """A guard has ended the run, over `verdict`."""

    def __init__(self, text: str, verdict: str, detail: str) -> None:
        super().__init__(text, verdict, detail)
        self.verdict, self.detail = verdict, detail

    def __str__(self) -> str:
        return str(self.args[0])


class Run(Reports):
    """Made by `Client.run`. As a context manager it is the current run, and stops at the block's end."""

    def __init__(self, channel: Channel, options: RunOptions, parent: "Run | None") -> None:
        reporter = Reporter(channel, as_id(options.get("run_id")) or os.urandom(12).hex())
        super().__init__(reporter)
        self._parent = None if options.get("detached") is True else parent  # who waits for this run
        inherited_deadline = self._parent.finish_by if self._parent else math.inf
        self._deadline: float = min(deadline_of(options, reporter.now()), inherited_deadline)
        self._margin_s = max(0.0, as_number(options.get("margin_s")) or 0.0)
        self._guard: Guard | None = options.get("guard", parent._guard if parent else None)
        self._guarded: GuardedRun | None = None if self._guard is None else self._submit_to(self._guard)
        self._guard_stop: Decision | None = None
        self._is_steered = False
        inherited = parent.chain_id if parent else as_id(options.get("parent_run_id"))
        self.chain_id: str = as_id(options.get("chain_id")) or inherited or self.id
        self._agent: str | None = None
        self._options = options
        self._pid = os.getpid()
        self._children = ChildrenLease(self._reporter)
        self._paused = False
        self._outer: LivingRun | None = None
        self._began_at = time.time()
        self._outcome = options.get("outcome")

    @classmethod
    def _start(cls, channel: Channel, agent: str | None, options: RunOptions, within: "Run | None") -> Self:
        report_unknown(options)
        parent_run_id = as_id(options.get("parent_run_id"))
        if within and (within.stopped or within.id == as_id(options.get("run_id"))):
            within = None
        parent = within if within and parent_run_id in (None, within.id) else None
        run = cls(channel, options, parent)
        run._agent = as_id(agent)
        run._reporter.emit(
            RunStarted,
            agent=agent,
            parent_run_id=parent.id if parent else parent_run_id,
            chain_id=run.chain_id,
            deadline_at=None if run._deadline == math.inf else run._deadline,
            remote=(run._guarded and run._guarded.permission.remote) or None,
            **start_fields(options),
        )
        run._note_beginning()
        run._set_living(True)
        return run

    @property
    def stopped(self) -> bool:
        """Whether it came to a final stop."""
        return self._ended

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def finish_by(self) -> float:
        """The deadline less the margin, in epoch seconds: a child's deadline. Infinite if there is none."""
        return self._deadline - self._margin_s

    @property
    def remaining_s(self) -> float:
        """The time until `finish_by`."""
        return max(0.0, self.finish_by - self._reporter.now())

    def stage(self, name: str, needs_s: Duration = 0) -> "Stage":
        """A context manager that raises `OutOfTime` unless `needs_s` is left before `finish_by`."""
        return Stage(self._reporter, name, as_number(needs_s) or 0.0, self.finish_by)

    @property
    def verdict(self) -> str | None:
        """The worst alarm that stands, else a verdict such as `working`. None if the run has no guard."""
        return self._guarded.verdict(self._reporter.now()) if self._guarded else None

    @property
    def stopped_by_guard(self) -> str | None:
        """The verdict over which a guard ended the run, if one did."""
        return self._guard_stop.verdict if self._guard_stop else None

    def steer(self) -> str | None:
        """Call it before each request to the model. It returns the guard's note for the model, if it has one.

        Raises `GuardStop` once the guard has ended the run.
        """
        self._is_steered = True
        return self._consult_guard(can_speak=True)

    def child(self, agent: str | None = None, **options: Unpack[RunOptions]) -> "Run":
        """Start a run that inherits the deadline, and for which this one waits without looking stalled."""
        return Run._start(self._reporter.channel, agent, options, self)

    def handoff(self, agent: str) -> None:
        """Name the agent that is now at work, so that later verdicts are put down to it."""
        name = as_id(agent)
        if name not in (None, self._agent) and not self._ended:
            self._agent = name
            self._reporter.emit(RunStarted, agent=name)

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Make this the current run, and leave it open. It also decorates a function for another thread."""
        outer = CURRENT.get()
        CURRENT.set(self)
        try:
            yield self
        finally:
            CURRENT.set(outer)

    def stop(self, cause: StopCause | None = "natural", **details: Unpack[StopDetails]) -> None:
        """The first final cause stands. `approval` only pauses, and None says that the cause is unknown.

        After `natural` or `done_tool` it makes the run's outcome check, and waits for that.
        """
        if self._report_stop(cause, details):
            complete(self._check_outcome(Blocking(self._reporter.channel.clock)))

    async def stop_async(self, cause: StopCause | None = "natural", **details: Unpack[StopDetails]) -> None:
        """As `stop`, with the event loop free during the outcome check."""
        if self._report_stop(cause, details):
            await self._check_outcome(Awaiting(self._reporter.channel.clock))

    @contained
    def stop_on(self, error: BaseException) -> None:
        """Stop with the cause that an exception shows. Only its class is sent."""
        if stop := next((link for link in _chain_of(error) if isinstance(link, GuardStop)), None):
            self.stop("stop_condition", detail=stop.detail)
        else:
            out_of_time = isinstance(error, OutOfTime) or self.remaining_s < TIMER_SLACK_S
            self.stop(cause_of(error, out_of_time), detail=type(error).__name__)

    def resume(self) -> None:
        """Go on after `stop("approval")`, and release the approvals that were asked for here."""
        held = [lease for lease in self._approvals if not lease._released]
        for lease in held:
            lease.release()
        if self._paused:
            if not held:
                self.release(_NO_LEASE)
            self._paused = False
            self._set_living(True)

    def __enter__(self) -> Self:
        if CURRENT.get() is not self:
            self._outer = CURRENT.get()
            CURRENT.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._leave(error):
            self.stop()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._leave(error):
            await self.stop_async()

    @contained
    def _submit_to(self, guard: "Guard") -> "GuardedRun":
        guarded = guard._guarded(self.id)
        self._reporter.show_to(guarded.take)
        return guarded

    def _before_tool(self) -> None:
        """A loop that never calls `steer` can take no note, but it can still be stopped."""
        if not self._is_steered or self._guard_stop:
            self._consult_guard(can_speak=False)

    def _hold(self, call: BegunCall) -> str | None:
        if not (made := self._guarded and self._guarded.hold(call)):
            return None
        self._reporter.put(made.event(self._reporter.now()))
        return None if made.shadow else made.text

    def _receive(self, order: Order) -> None:
        if self._guarded:
            self._guarded.receive(order)

    def _consult_guard(self, can_speak: bool) -> str | None:
        reporter = self._reporter
        if (
            self._guarded
            and not self._guard_stop
            and (made := self._guarded.decide(reporter.now(), can_speak))
        ):
            reporter.put(made.event(reporter.now()))
            if made.shadow:
                return None
            if made.action == "nudge":
                return made.text
            self._guard_stop = made
        if stop := self._guard_stop:
            error = GuardStop(stop.text, stop.verdict, stop.detail)
            self.stop_on(error)
            raise error
        return None

    def _leave(self, error: BaseException | None) -> bool:
        """Returns whether the block's end is a claim of success."""
        if CURRENT.get() is self:  # A generator's block may be closed from anywhere.
            CURRENT.set(self._outer)
        if self._paused or self._pid != os.getpid():  # A forked child unwinds its parent's blocks too.
            return False
        if error is not None:
            self.stop_on(error)
        elif self.cancel_requested:
            self.stop("aborted", detail="cancelled")
        return not self._ended

    @contained
    def _report_stop(self, cause: str | None, details: StopDetails) -> bool:
        """Returns whether there is an outcome to check."""
        if self._ended:
            return False
        cause = as_id(cause)
        self._paused = cause == "approval"
        self._ended = not self._paused
        self._reporter.emit(RunStopped, cause=cause, **details)
        self._set_living(False)
        if self._ended:
            self._acknowledge_cancel()
        return cause in ("natural", "done_tool")

    @contained
    def _note_beginning(self) -> None:
        """What was there before a run is not its work. One that goes on after a pause began earlier."""
        if from_now := getattr(self._outcome, "_from_now", None):
            self._outcome = self._reporter.channel.paused_checks.get(self.id) or from_now()

    async def _check_outcome(self, mode: Blocking) -> None:
        if self._outcome is not None:
            try:
                with self.active():
                    found = await mode.call(self._outcome)
                source: Any = getattr(self._options["outcome"], "_source", "checker")
                self.outcome(found, source=source)
            except Exception as error:  # A check that could not look has not seen the deliverable missing.
                log_failure("the outcome check", error)

    @contained
    def _set_living(self, living: bool) -> None:
        """A living run sends heartbeats, and its parent waits for it."""
        runs = self._reporter.channel.living
        if living:
            runs[id(self)] = self
        else:
            runs.pop(id(self), None)
        checks = self._reporter.channel.paused_checks
        checks.pop(self.id, None)
        if self._outcome and not (living or self._ended):
            checks[self.id] = self._outcome
        if self._ended:
            self._children.end()
        if self._parent and self._parent._pid == os.getpid():
            self._parent._children.note(self, living)

    @contained
    def _pulse(self) -> None:
        self._reporter.emit(Heartbeat)
        self._children.keep_up()


def current_run() -> Run | None:
    """Tasks inherit it. A new thread has none until it enters `Run.active`."""
    return cast("Run | None", CURRENT.get())


def cause_of(error: BaseException, out_of_time: bool) -> StopCause:
    if not isinstance(error, Exception):  # Ctrl-C, an exit or a cancelled task
        return "timeout" if out_of_time else "aborted"
    chain = _chain_of(error)
    timed_out = any(isinstance(link, TimeoutError) for link in chain)
    if timed_out and out_of_time:
        return "timeout"
    if any(map(is_from_tool, chain)):
        return "tool_error"
    return "timeout" if timed_out else "model_error"


def _chain_of(error: BaseException) -> list[BaseException]:
    """The error, what it was raised from, and the members of a group."""
    chain = [error]
    for link in chain:
        if len(chain) < _MAX_LINKS:
            chain += link.exceptions if isinstance(link, BaseExceptionGroup) else []
            chain += [link.__cause__] if link.__cause__ is not None else []
    return chain
