"""The part of a run that answers to a guard. The guard itself loads only for those who make one."""

from typing import TYPE_CHECKING

from runvitals.client.channel import Reporter
from runvitals.client.containment import log_failure
from runvitals.errors import RunvitalsError

if TYPE_CHECKING:
    from runvitals.guard import Decision, Guard
    from runvitals.guard.watch import Watch


class GuardStop(RunvitalsError):
    """A guard has ended the run, over `verdict`."""

    def __init__(self, text: str, verdict: str, detail: str) -> None:
        super().__init__(text, verdict, detail)
        self.verdict, self.detail = verdict, detail

    def __str__(self) -> str:
        return str(self.args[0])


class Guarded:
    _watch: "Watch | None" = None
    _guard_stop: "Decision | None" = None
    _is_steered = False

    def __init__(self, reporter: Reporter, guard: "Guard | None") -> None:
        self._reporter = reporter
        self._guard = guard
        if guard is not None:
            try:
                self._watch = guard._watch(reporter.run_id)
                reporter.show_to(self._watch.take)
            except Exception as error:
                log_failure("the run's guard", error)

    @property
    def verdict(self) -> str | None:
        """The worst alarm that stands, else a verdict such as `working`. None if the run has no guard."""
        return self._watch.verdict(self._reporter.now()) if self._watch else None

    @property
    def stopped_by_guard(self) -> str | None:
        """The verdict over which a guard ended the run, if one did."""
        return self._guard_stop.verdict if self._guard_stop else None

    def steer(self) -> str | None:
        """Call it before each request to the model. It returns the guard's note for the model, if it has one.

        Raises `GuardStop` once the guard has ended the run.
        """
        self._is_steered = True
        return self._consult_guard(may_nudge=True)

    def _before_tool(self) -> None:
        """A loop that never calls `steer` can take no note, but it can still be stopped."""
        if not self._is_steered or self._guard_stop:
            self._consult_guard(may_nudge=False)

    def _consult_guard(self, may_nudge: bool) -> str | None:
        reporter = self._reporter
        if self._watch and not self._guard_stop and (made := self._watch.decide(reporter.now(), may_nudge)):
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

    def stop_on(self, error: BaseException) -> None:
        raise NotImplementedError
