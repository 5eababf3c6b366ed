"""The whole job: sweep, choose, and measure the choosing on runs that had no part in it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from runvitals.amounts import counted
from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.calibrate.choice import POLICY_NAME, Choice, Fitter, Option
from runvitals.streams.analysis.calibrate.history import History, Section
from runvitals.streams.analysis.calibrate.norms import (
    HealthyRun,
    Timing,
    healthy_runs,
    tool_edits,
)
from runvitals.streams.analysis.calibrate.remedies import Remedies, find_marks, label_runs
from runvitals.streams.analysis.calibrate.settings import edited
from runvitals.streams.analysis.calibrate.sweep import (
    Group,
    ReportProgress,
    by_section,
    form_groups,
    sweep,
)
from runvitals.streams.analysis.calibrate.trial import Flag, Flags, Score, Trial, score, try_policy
from runvitals.streams.analysis.outputs import draft_toml
from runvitals.tables.policy import Policy, build_policy

FOLDS = 5


class GroupResult(NamedTuple):
    """`candidates` vary the loop settings or the stall window, and include the choice."""

    group: Group
    choice: Choice
    candidates: list[Option]


class SectionTiming(NamedTuple):
    """`timing` is None where the healthy runs are too few."""

    section: Section
    healthy_runs: int
    timing: Timing | None


@dataclass(frozen=True)
class Calibration:
    """`held_out` has each labelled run's flag under a policy that was fitted without it."""

    history: History
    budget: float
    start: Policy
    chosen: Policy
    groups: list[GroupResult]
    timings: list[SectionTiming]
    under_start: Trial
    under_chosen: Trial
    held_out: Flags
    healthy: Mapping[Section, Sequence[HealthyRun]]
    remedies: Remedies

    @property
    def has_labels(self) -> bool:
        return any(run.truth in ("stuck", "fine") for run in self.history.runs)

    @cached_property
    def scores(self) -> tuple[Score, Score]:
        """The starting policy's, and the calibrated one's on held-out runs."""
        return score(self.history.runs, self.under_start.flags), score(self.history.runs, self.held_out)

    @property
    def text(self) -> str:
        return draft_toml(self.chosen, self.start, len(self.history.runs))


def calibrate(
    history: History,
    start: Policy,
    budget: float,
    *,
    jobs: int = 1,
    report_progress: ReportProgress = lambda done, total: None,
) -> Calibration:
    """`budget` is the share of fine runs that may raise an alarm."""
    if not history.runs:
        cut = f"; {counted(len(history.without_start), 'run')} may have begun before it does"
        raise RunvitalsError(f"this history has no run to calibrate on{cut if history.without_start else ''}")
    marks = find_marks(history, start)
    label_runs(history, marks)
    under_start = try_policy(history.runs, start)
    # Every candidate has the tools' settings, since they decide which steps count.
    base, under_base = start, under_start
    if edits := tool_edits(history.runs, start):
        base = build_policy(edited(start, edits).document() | {"name": POLICY_NAME})
        under_base = try_policy(history.runs, base)
    groups = form_groups(history.runs, base, under_base.flags)
    sweeps = sweep(groups, jobs, report_progress)
    healthy = {
        section: list(healthy_runs(runs, group, sweeps[group]))
        for group in groups
        for section, runs in by_section(group.runs).items()
    }
    fitter = Fitter(base, budget, sweeps, healthy)
    fit = fitter.fit()
    return Calibration(
        history=history,
        budget=budget,
        start=start,
        chosen=fit.policy,
        groups=[GroupResult(group, fit.choices[group], fitter.candidates(group, fit)) for group in groups],
        timings=[
            SectionTiming(
                section, sum(one.run.has_clock for one in healthy[section]), fit.timings.get(section)
            )
            for group in groups
            for section in by_section(run for run in group.runs if run.has_clock)
        ],
        under_start=under_start,
        under_chosen=under_start if fit.policy is start else try_policy(history.runs, fit.policy),
        held_out=_cross_validate(fitter, groups),
        healthy=healthy,
        remedies=Remedies(history, start, marks),
    )


def _cross_validate(fitter: Fitter, groups: Sequence[Group]) -> Flags:
    """Runs are dealt into folds like cards, so that each fold has its share of every group and label."""
    deck = [
        run
        for group in groups
        for run in sorted(
            (run for run in group.runs if run.truth in ("stuck", "fine")),
            key=lambda run: (run.truth, hashlib.sha256(run.run_id.encode()).digest()),
        )
    ]
    flags: dict[str, Flag] = {}
    for fold in filter(None, (deck[first::FOLDS] for first in range(FOLDS))):
        policy = fitter.fit(held_out=frozenset(run.run_id for run in fold)).policy
        flags |= try_policy(fold, policy).flags
    return flags
