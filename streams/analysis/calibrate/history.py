"""The history, read once and held by run, with what the fold says of each run and its label."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from runvitals.events import Resolution
from runvitals.streams.analysis.calibrate.labels import Label, Truth, folded
from runvitals.streams.analysis.replay.engine import may_have_lost_start
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection, Truncation
from runvitals.tables.engine import resolves_an_incident
from runvitals.tables.limits import FinalStop
from runvitals.tables.policy import DEFAULT_POLICY, Policy
from runvitals.tables.story import Story


class Section(NamedTuple):
    """Of a policy. With neither name, its top level."""

    task_class: str | None = None
    agent: str | None = None

    @property
    def name(self) -> str:
        return self.task_class or (f"agent {self.agent}" if self.agent else "(no class)")


TOP = Section()


@dataclass(eq=False)
class RecordedRun:
    """`clock_ends_at` is the observed time until which its silence counts. None means its last event."""

    run_id: str
    arrivals: list[Arrival] = field(default_factory=list)
    """Without those that were sent again."""
    totals: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])
    """Its steps and tokens, over all its tasks, after each count of events."""
    dearest_task: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By the limit that would bound it, which counts from each fresh start."""
    task_class: str | None = None
    agent: str | None = None
    has_clock: bool = False
    working_s: float = 0.0
    """Until its first stop. An estimate does not count down under a lease, so nor does this count."""
    is_in_a_loop: bool = False
    first_stop: FinalStop | None = None
    has_ended: bool = False
    failed_its_check: bool = False
    clock_ends_at: float | None = None
    truth: Truth | None = None
    onset_step: int | None = None
    is_labelled_by_feedback: bool = False
    section: Section = TOP
    """Where the settings that it informs are written."""

    @property
    def steps(self) -> int:
        return self.totals[-1][0]

    @property
    def ended_well(self) -> bool:
        if self.first_stop:
            return self.first_stop.cause in ("natural", "done_tool", None) and not self.failed_its_check
        return (self.clock_ends_at is None or not self.has_clock) and not self.failed_its_check

    def tokens_after(self, step: int) -> int:
        return self.totals[-1][1] - self.totals[bisect_left(self.totals, (step, 0))][1]


@dataclass
class History:
    """`without_start` names the runs that were left out. `stray_labels` name no run that is in."""

    runs: list[RecordedRun] = field(default_factory=list)
    without_start: list[str] = field(default_factory=list)
    stray_labels: list[Rejection] = field(default_factory=list)
    ends_at: float = 0.0
    readings: list[ClockReading] = field(default_factory=list)
    """Those that carry a policy. They say what people saw, and judge no candidate."""
    resolutions_apart: list[Arrival] = field(default_factory=list)
    """Those that are no event of a run: of incidents, and marks on earlier alarms."""

    @property
    def logged_policies(self) -> list[Policy]:
        """The last is in force."""
        in_order = sorted(self.readings, key=lambda reading: reading.observed_at)
        return [reading.policy.policy for reading in in_order if reading.policy]

    @property
    def policy_in_force(self) -> Policy:
        return (self.logged_policies or [DEFAULT_POLICY])[-1]

    @property
    def has_sample(self) -> bool:
        """Whether any run is labelled fine for another reason than that it raised a false alarm."""
        return any(run.truth == "fine" and not run.is_labelled_by_feedback for run in self.runs)


def read_history(
    items: Iterable[Item],
    labels: Iterable[Label] = (),
    policy: Policy | None = None,
    *,
    is_cut: bool = False,
    until: float | None = None,
) -> History:
    """`is_cut` says that the items begin part of the way through, as they do with `--since`."""
    history, arrivals = History(), defaultdict[str, list[Arrival]](list)
    for item in items:
        if isinstance(item, Truncation):
            is_cut = True
        elif not isinstance(item, Rejection):
            history.ends_at = max(history.ends_at, item.observed_at) if until is None else until
            if isinstance(item, ClockReading):
                history.readings += [item] if item.policy else []
            elif resolves_an_incident(item.event):
                history.resolutions_apart.append(item)
            else:
                arrivals[item.event.run_id].append(item)
    policy = policy or history.policy_in_force
    for run_id, own in arrivals.items():
        if may_have_lost_start(own[0].event, is_cut) or all(type(event) is Resolution for event, _ in own):
            history.without_start.append(run_id)
        else:
            history.runs.append(_as_the_fold_saw(run_id, own, policy))
    # Where a source records no stops, a run that falls silent has merely ended.
    if any(run.has_clock and run.first_stop for run in history.runs):
        for run in history.runs:
            run.clock_ends_at = history.ends_at
    history.stray_labels = _attach(labels, history.runs, set(history.without_start))
    return history


def _as_the_fold_saw(run_id: str, arrivals: Iterable[Arrival], policy: Policy) -> RecordedRun:
    run, story, works_from = RecordedRun(run_id), Story(policy), inf
    for arrival in arrivals:
        if story.feed(*arrival).resent or (state := story.run) is None:
            continue
        run.arrivals.append(arrival)
        run.totals.append((story.spent.steps, story.spent.tokens))
        task = state.task
        if task.stop.outcome:
            run.failed_its_check = not task.stop.outcome.verified
        if not state.agent_is_known:
            continue  # a late word from outside, about a run that the fold has forgotten
        run.task_class, run.agent = state.identity.task_class, state.identity.agent
        if state.clock.ticking and run.first_stop is None:
            run.has_clock, run.working_s = True, run.working_s + max(state.heard_at - works_from, 0)
            works_from = max([state.heard_at, *(lease.expires_at for lease in task.leases.valid())])
        run.first_stop, run.is_in_a_loop = run.first_stop or task.stop.final, task.standing_loop() is not None
        run.has_ended = task.stop.final is not None or not run.has_clock
        used = {"budget_tokens": task.tokens, "budget_usd": task.usd, "budget_steps": task.steps}
        if state.clock.ticking:
            used["timeout_s"] = (task.stop.final.at if task.stop.final else state.heard_at) - task.started_at
        for limit, amount in used.items():
            run.dearest_task[limit] = max(run.dearest_task[limit], amount)
    return run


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
