"""The history, read once and held by run, with each run's label."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from runvitals.events import Action, RunStarted, RunStopped
from runvitals.streams.calibrate.labels import Label, Truth, folded
from runvitals.streams.records import Arrival, Item, Rejection, Truncation
from runvitals.streams.replay.engine import may_have_lost_start
from runvitals.tables.state.rings import REMEMBERED


@dataclass(eq=False)
class RecordedRun:
    """`clock_ends_at` is the observed time until which its silence counts. None means its last event."""

    run_id: str
    arrivals: list[Arrival]
    clock_ends_at: float | None = None
    truth: Truth | None = None
    onset_step: int | None = None

    @cached_property
    def task_class(self) -> str | None:
        starts = (event for event, _ in self.arrivals if isinstance(event, RunStarted))
        return next((start.task_class for start in starts if start.task_class), None)

    @cached_property
    def has_clock(self) -> bool:
        return any(event.ts for event, _ in self.arrivals)

    @cached_property
    def actions(self) -> list[Action]:
        return [event for event, _ in self.arrivals if isinstance(event, Action)]

    @cached_property
    def final_stop(self) -> RunStopped | None:
        stops = (event for event, _ in self.arrivals if isinstance(event, RunStopped))
        return next((stop for stop in stops if stop.cause != "approval"), None)

    def tokens_after(self, step: int) -> int:
        return sum(action.tokens or 0 for action in self.actions[step:])


@dataclass
class History:
    """`without_start` names the runs that were left out. `stray_labels` name no run that is in."""

    runs: list[RecordedRun]
    without_start: list[str]
    stray_labels: list[Rejection]


def read_history(
    items: Iterable[Item], labels: Iterable[Label] = (), *, is_cut: bool = False, until: float | None = None
) -> History:
    """`is_cut` says that the items begin part of the way through, as they do with `--since`."""
    arrivals: defaultdict[str, list[Arrival]] = defaultdict(list)
    latest = 0.0
    for item in items:
        if isinstance(item, Truncation):
            is_cut = True
        elif not isinstance(item, Rejection):
            latest = max(latest, item.observed_at)
            if isinstance(item, Arrival):
                arrivals[item.event.run_id].append(item)
    runs, without_start = [], []
    for run_id, own in arrivals.items():
        if may_have_lost_start(own[0].event, is_cut):
            without_start.append(run_id)
        else:
            runs.append(RecordedRun(run_id, _without_redeliveries(own)))
    # Where a source records no stops, a run that falls silent has merely ended.
    if any(run.has_clock and run.final_stop for run in runs):
        for run in runs:
            run.clock_ends_at = latest if until is None else until
    return History(runs, without_start, _attach(labels, runs, set(without_start)))


def _without_redeliveries(arrivals: list[Arrival]) -> list[Arrival]:
    """The fold would ignore them too, but they must not count as steps or tokens here."""
    kept, ids_so_far = [], 0
    last_seen: dict[str, int] = {}
    for arrival in arrivals:
        if event_id := arrival.event.id:
            if event_id in last_seen and ids_so_far - last_seen[event_id] < REMEMBERED:
                continue
            last_seen[event_id] = ids_so_far = ids_so_far + 1
        kept.append(arrival)
    return kept


def _attach(labels: Iterable[Label], runs: list[RecordedRun], left_out: set[str]) -> list[Rejection]:
    """Gives each run its label, and returns the labels that found no run."""
    by_id = {run.run_id: run for run in runs}
    by_folded_id = defaultdict(list)
    for run in runs:
        by_folded_id[folded(run.run_id)].append(run)
    strays = []
    # A spreadsheet may have capitalised an id. Exact ids go first, so that they always win.
    for label in sorted(labels, key=lambda label: label.run_id not in by_id):
        if label.run_id in left_out:
            continue
        exact = by_id.get(label.run_id)
        matches = [exact] if exact else by_folded_id[folded(label.run_id)]
        if len(matches) == 1 and matches[0].truth is None:
            matches[0].truth, matches[0].onset_step = label.truth, label.onset_step
        else:
            strays.append(Rejection(label.place, f"unknown run {label.run_id[:256]}: not in the history"))
    return strays
