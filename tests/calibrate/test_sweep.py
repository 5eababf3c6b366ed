"""The sweep's short cuts give what replaying every policy in full would."""

import random

import pytest

from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.settings import candidate_policy
from runvitals.streams.analysis.calibrate.sweep import form_groups, sweep
from runvitals.streams.analysis.calibrate.trial import merge, try_policy
from runvitals.tables.policy import DEFAULT_POLICY
from tests.calibrate.histories import NOON, arrivals, fresh, many, pollers, run

pytestmark = pytest.mark.slow

INTERRUPTIONS = [
    {"type": "user_input"},
    {"type": "lease", "lease_id": "l", "kind": "dependency", "owner": "ops", "expires_at": NOON + 900},
    {"type": "lease_released", "lease_id": "l"},
    {"type": "progress", "progress": "moved"},
    {"type": "model_call", "reply": "again"},
    {"type": "run_started"},
    {"signature": "denied", "error_class": "permission_lost"},
    {"signature": "slow", "result": "slow", "after_s": 700},
]


def random_run(seed):
    rng = random.Random(seed)
    calls, answers = rng.choice([1, 3, 99]), rng.choice([1, 3, 8, 99])
    rate = rng.choice([0.12, 0.12, 0.8])
    steps = [
        rng.choice(INTERRUPTIONS)
        if rng.random() < rate
        else {"signature": f"s{rng.randrange(calls)}", "result": f"r{rng.randrange(answers)}"}
        for _ in range(rng.randrange(3, 25))
    ]
    return run(f"run-{seed}", steps, gap_s=rng.choice([5, 40]))


def swept(events, jobs=1, report_progress=lambda done, total: None):
    (group,) = form_groups(read_history(arrivals(events)).runs, DEFAULT_POLICY, {})
    return group, sweep([group], jobs, report_progress)[group]


def steps_and_counts(alarms):
    return {run_id: (alarm.step, alarm.raised) for run_id, alarm in alarms.items()}


def test_any_pair_of_loop_settings_and_stall_window_matches_a_full_replay():
    group, result = swept([event for seed in range(25) for event in random_run(seed)])

    for index, changes in enumerate(group.loop_candidates):
        window_s = group.stall_windows_s[index % len(group.stall_windows_s)]
        policy = candidate_policy(group.rules, {**changes, "stall_s": window_s})
        expected = steps_and_counts(try_policy(group.runs, policy).flags)
        assert steps_and_counts(merge(result.loops[index], result.stalls[window_s])) == expected, changes
    assert len(group.loop_candidates) >= 100
    assert len({len(alarms) for alarms in result.loops.values()}) > 5


def test_several_processes_find_what_one_does_and_report_progress():
    events = many(60, "calm", fresh(40)) + pollers()[-50:]
    progress = []
    _, alone = swept(events)
    _, together = swept(events, 2, lambda done, total: progress.append((done, total)))

    assert together == alone
    assert alone.loops[0].keys() == {"stuck-10", "stuck-11"}
    assert progress == [(done, 6) for done in range(1, 7)]
