"""The fold of runs as a keyed fold, and a table of it for whoever judges runs in one process."""

from collections.abc import Iterable

from runvitals.events import Event, Resolution, RunStarted
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import apply_event, apply_tick, finish
from runvitals.tables.keyed import CAUSES, KeyedTable
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.run import Run
from runvitals.tables.verdicts import closing
from runvitals.tables.verdicts.writing import write
from runvitals.verdicts import VerdictChange


def resolves_an_incident(event: Event) -> bool:
    """Such an event neither opens nor touches the run that it names."""
    return type(event) is Resolution and event.check in GROUP_CHECKS


class RunFold:
    """With no `signaller`, runs tell their groups nothing."""

    encode, decode = staticmethod(encode_run), staticmethod(decode_run)

    def __init__(self, policy: Policy, signaller: Signaller | None = None) -> None:
        self.policy, self.signaller = policy, signaller
        self._moves_live_runs = False

    def adopt(self, policy: Policy, live: bool, schedules: Iterable[str] = (), at: float = 0) -> None:
        """For new runs and those that begin afresh and, if `live`, for the others at their next event."""
        self.policy, self._moves_live_runs = policy, live
        if self.signaller is not None:
            self.signaller.note_policy(policy, schedules, at)

    def apply(self, run: Run | None, event: Event, at: float, changes: list[VerdictChange]) -> Run | None:
        if type(event) is Resolution and resolves_an_incident(event):
            if self.signaller is not None:
                self.signaller.note_resolution(event, at)
            return run
        if run is not None and run.policy is not self.policy and run.policy != self.policy:
            run = self.tick(run, at, changes)
            if run is not None and (
                self._moves_live_runs or (type(event) is RunStarted and run.task.stop.final)
            ):
                run.policy, run.untroubled = self.policy, False
        return apply_event(run, event, at, self.policy, changes, self.signaller)

    def tick(self, run: Run, now: float, changes: list[VerdictChange]) -> Run | None:
        return apply_tick(run, now, changes, self.signaller)

    def finish(self, run: Run, now: float, changes: list[VerdictChange]) -> Run | None:
        return finish(run, now, changes, self.signaller)

    def close(self, key: str, run: Run | None, cause: str, at: float) -> list[VerdictChange]:
        if run is None:
            run = Run(
                key, self.policy, at, seq=-1
            )  # its count is lost, and a `seq` of 1 would mean a new run
            run.clock.arrive(at, at)
        changes: list[VerdictChange] = []
        write(run, closing.close(run, cause, CAUSES[cause]), changes)
        if self.signaller is not None:
            self.signaller.note_closed(run, at)
        return changes


class RunTable(KeyedTable[Run, Event]):
    """For a caller that saves nothing. Each call returns its changes."""

    fold: RunFold

    def __init__(self, policy: Policy = DEFAULT_POLICY, signaller: Signaller | None = None) -> None:
        super().__init__(RunFold(policy, signaller))
        self.runs: dict[str, Run] = self.states  # type: ignore[assignment]  # nothing here is packed

    @property
    def policy(self) -> Policy:
        return self.fold.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self.fold.policy = policy

    def restore(self, run: Run) -> None:
        self.put(run.run_id, run)

    def apply(self, event: Event, observed_at: float) -> list[VerdictChange]:
        self.feed(event.run_id, event, observed_at)
        self.unsaved.clear()
        return self.take_changes()

    def tick(self, observed_at: float, touched: set[str] | None = None) -> list[VerdictChange]:
        """Fire what is due. `touched` collects the runs that changed or were forgotten."""
        self.fire_due(observed_at)
        if touched is not None:
            touched |= self.unsaved
        self.unsaved.clear()
        return self.take_changes()
