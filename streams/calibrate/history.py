"""The history, read once and held by run, with each run's label."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from runvitals.events import Action, Event, ModelCall, Outcome, Resolution, RunStarted, RunStopped
from runvitals.streams.calibrate.labels import Label, Truth, folded
from runvitals.streams.records import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.streams.replay.engine import may_have_lost_start
from runvitals.tables.policy import Policy
from runvitals.tables.run_table import resolves_an_incident
from runvitals.tables.state.rings import REMEMBERED


class Section(NamedTuple):
    """Of a policy. With neither name, its top level."""

    task_class: str | None = None
    agent: str | None = None

    @property
    def name(self) -> str:
        return self.task_class or (f"agent {self.agent}" if self.agent else "(no class)")


TOP = Section()


def tokens_of(event: Event) -> int:
    if isinstance(event, ModelCall):
        return (event.input_tokens or event.cached_tokens or 0) + (event.output_tokens or 0)
    return event.tokens or 0 if isinstance(event, Action) else 0


@dataclass(eq=False)
class RecordedRun:
    """`clock_ends_at` is the observed time until which its silence counts. None means its last event."""

    run_id: str
    arrivals: list[Arrival]
    clock_ends_at: float | None = None
    truth: Truth | None = None
    onset_step: int | None = None
    is_labelled_by_feedback: bool = False
    section: Section = TOP
    """Where the settings that it informs are written."""

    @cached_property
    def task_class(self) -> str | None:
        starts = (event for event, _ in self.arrivals if isinstance(event, RunStarted))
        return next((start.task_class for start in starts if start.task_class), None)

    @cached_property
    def agent(self) -> str | None:
        starts = (event for event, _ in self.arrivals if isinstance(event, RunStarted))
        return next((start.agent for start in starts if start.agent), None)

    @cached_property
    def times(self) -> list[float]:
        """Its own. When a person resolved it says nothing of its pace."""
        return [event.ts for event, _ in self.arrivals if event.ts and not isinstance(event, Resolution)]

    @property
    def has_clock(self) -> bool:
        return bool(self.times)

    @cached_property
    def actions(self) -> list[Action]:
        return [event for event, _ in self.arrivals if isinstance(event, Action)]

    @cached_property
    def final_stop(self) -> RunStopped | None:
        stops = (event for event, _ in self.arrivals if isinstance(event, RunStopped))
        return next((stop for stop in stops if stop.cause != "approval"), None)

    @property
    def has_ended(self) -> bool:
        turns = [event for event, _ in self.arrivals if isinstance(event, RunStarted | RunStopped)]
        stopped = bool(turns) and isinstance(turns[-1], RunStopped) and turns[-1].cause != "approval"
        return stopped or not self.has_clock

    @cached_property
    def ended_well(self) -> bool:
        outcomes = [event.verified for event, _ in self.arrivals if isinstance(event, Outcome)]
        if outcomes and not outcomes[-1]:
            return False
        if stop := self.final_stop:
            return stop.cause in ("natural", "done_tool", None)
        return self.clock_ends_at is None or not self.has_clock

    def tokens_after(self, step: int) -> int:
        steps = tokens = 0
        for event, _ in self.arrivals:
            tokens += tokens_of(event) if steps >= step else 0
            steps += isinstance(event, Action)
        return tokens


@dataclass
class History:
    """`without_start` names the runs that were left out. `stray_labels` name no run that is in."""

    runs: list[RecordedRun]
    without_start: list[str]
    stray_labels: list[Rejection]
    ends_at: float = 0.0
    policies: list[ClockReading] = field(default_factory=list)
    """Those that were logged. They say what people saw, and judge no candidate."""
    incident_resolutions: list[Arrival] = field(default_factory=list)

    @property
    def logged_policies(self) -> list[Policy]:
        """The last is in force."""
        readings = sorted(self.policies, key=lambda reading: reading.observed_at)
        return [reading.policy.policy for reading in readings if reading.policy]

    @property
    def has_sample(self) -> bool:
        """Whether any run is labelled fine for another reason than that it raised a false alarm."""
        return any(run.truth == "fine" and not run.is_labelled_by_feedback for run in self.runs)


def read_history(
    items: Iterable[Item], labels: Iterable[Label] = (), *, is_cut: bool = False, until: float | None = None
) -> History:
    """`is_cut` says that the items begin part of the way through, as they do with `--since`."""
    arrivals: defaultdict[str, list[Arrival]] = defaultdict(list)
    latest, policies, of_incidents = 0.0, [], []
    for item in items:
        if isinstance(item, Truncation):
            is_cut = True
        elif not isinstance(item, Rejection):
            latest = max(latest, item.observed_at)
            if isinstance(item, ClockReading):
                policies += [item] if item.policy else []
            elif resolves_an_incident(item.event):
                of_incidents.append(item)
            else:
                arrivals[item.event.run_id].append(item)
    runs, without_start = [], []
    for run_id, own in arrivals.items():
        if may_have_lost_start(own[0].event, is_cut) or all(type(event) is Resolution for event, _ in own):
            without_start.append(run_id)
        else:
            runs.append(RecordedRun(run_id, _without_redeliveries(own)))
    ends_at = latest if until is None else until
    # Where a source records no stops, a run that falls silent has merely ended.
    if any(run.has_clock and run.final_stop for run in runs):
        for run in runs:
            run.clock_ends_at = ends_at
    strays = _attach(labels, runs, set(without_start))
    return History(runs, without_start, strays, ends_at, policies, of_incidents)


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
