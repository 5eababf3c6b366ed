"""The whole job: sweep, choose, and measure the choosing on runs that had no part in it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runvitals.streams.calibrate.alarms import Alarm, Alarms, Replayed, replay
from runvitals.streams.calibrate.choice import Choice, Option
from runvitals.streams.calibrate.edits import edited
from runvitals.streams.calibrate.feedback.marks import find_marks, label_runs
from runvitals.streams.calibrate.feedback.remedies import Remedies, find_remedies
from runvitals.streams.calibrate.fitting import POLICY_NAME, Fitter
from runvitals.streams.calibrate.groups import Group, form_groups
from runvitals.streams.calibrate.history import History, Section
from runvitals.streams.calibrate.norms import Spend, spend_of, tool_edits
from runvitals.streams.calibrate.sweep import ReportProgress, sweep
from runvitals.streams.calibrate.timing import Pace, Timing, healthy_runs, measure_paces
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
    """`held_out` has each labelled run's alarm under a policy that was fitted without it."""

    history: History
    budget: float
    start: Policy
    chosen: Policy
    groups: list[GroupResult]
    timings: list[SectionTiming]
    under_start: Replayed
    under_chosen: Replayed
    held_out: Alarms
    spends: Mapping[Section, Sequence[Spend]]
    remedies: Remedies

    @property
    def has_labels(self) -> bool:
        return any(run.truth in ("stuck", "fine") for run in self.history.runs)


def calibrate(
    history: History,
    start: Policy,
    budget: float,
    *,
    jobs: int = 1,
    report_progress: ReportProgress = lambda done, total: None,
) -> Calibration:
    """`budget` is the share of fine runs that may raise an alarm."""
    marks = find_marks(history, start)
    label_runs(history, marks)
    under_start = replay(history.runs, start)
    # Every candidate has the tools' settings, since they decide which steps count.
    base, under_base = start, under_start
    if edits := tool_edits(history.runs, start):
        base = build_policy(edited(start, edits).document() | {"name": POLICY_NAME})
        under_base = replay(history.runs, base)
    groups = form_groups(history.runs, base, under_base.alarms)
    sweeps = sweep(groups, jobs, report_progress)
    paces: dict[Section, list[Pace]] = {}
    spends: dict[Section, list[Spend]] = {}
    for group in groups:
        healthy = healthy_runs(group, base)
        paces |= measure_paces(group, sweeps[group], healthy)
        for run in healthy:
            spends.setdefault(run.section, []).append(spend_of(run))
    fitter = Fitter(base, budget, sweeps, paces, spends)
    false, real = ([mark for mark in marks if mark.is_false is kind] for kind in (True, False))
    fit = fitter.fit()
    return Calibration(
        history=history,
        budget=budget,
        start=start,
        chosen=fit.policy,
        groups=[GroupResult(group, fit.choices[group], fitter.candidates(group, fit)) for group in groups],
        timings=[
            SectionTiming(section, len(own), fit.timings.get(section)) for section, own in paces.items()
        ],
        under_start=under_start,
        under_chosen=under_start if fit.policy is start else replay(history.runs, fit.policy),
        held_out=_cross_validate(fitter, groups),
        spends=spends,
        remedies=find_remedies(history, start, false, real),
    )


def _cross_validate(fitter: Fitter, groups: Sequence[Group]) -> Alarms:
    """Runs are dealt into folds like cards, so that each fold has its share of every group and label."""
    deck = [
        run
        for group in groups
        for run in sorted(
            (run for run in group.runs if run.truth in ("stuck", "fine")),
            key=lambda run: (run.truth, hashlib.sha256(run.run_id.encode()).digest()),
        )
    ]
    alarms: dict[str, Alarm] = {}
    for fold in filter(None, (deck[first::FOLDS] for first in range(FOLDS))):
        policy = fitter.fit(held_out=frozenset(run.run_id for run in fold)).policy
        alarms |= replay(fold, policy).alarms
    return alarms
