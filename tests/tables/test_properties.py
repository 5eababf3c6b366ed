"""However a history is delivered, its verdict changes are the same to the byte."""

import random
from itertools import pairwise

import pytest

from runvitals.events import EVENT_TYPES
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.tables.checks import RUN_CHECKS
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.engine import Engine, judge, resolves_an_incident
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import build_policy
from runvitals.times import parse_time
from runvitals.verdicts import SEVERITY_RANK, encode_verdict
from tests.support.random_history import HASTY_POLICY, random_history

SEEDS = range(200)
END = 1_900_000_000


@pytest.fixture(scope="module")
def cases():
    histories = [random_history(seed) for seed in SEEDS]
    return [(history, judge(history, HASTY_POLICY, END)) for history in histories]


def encoded(changes):
    return [encode_verdict(change) for change in changes]


def folded(history, before_each):
    run, changes = None, []
    for event, observed_at in history:
        if resolves_an_incident(event):
            continue
        if run is not None:
            run = before_each(run, observed_at, changes)
        run = RunFold(HASTY_POLICY).apply(run, event, observed_at, changes)
    RunFold(HASTY_POLICY).finish(run, END, changes)
    return encoded(changes)


def test_the_histories_reach_every_event_type_field_and_verdict(cases):
    events = [event for history, _ in cases for event, _ in history]
    given = {(type(e), name) for e in events for name in e.__struct_fields__ if getattr(e, name) is not None}
    assert given == {(kind, name) for kind in EVENT_TYPES.values() for name in kind.__struct_fields__}
    rules = {change.evidence.get("rule") for _, changes in cases for change in changes}
    assert rules == {None, "cycle", "stale", "reply", "restart", "talk"}
    reached = {(change.check, change.to) for _, changes in cases for change in changes}
    rows = {(check, row.partition(":")[0]) for check in RUN_CHECKS for row in RUN_CHECKS[check].rows}
    assert reached == rows | {(check, end) for check in RUN_CHECKS for end in ("resolved", "expired")}


def test_saving_and_restoring_between_any_two_events_changes_nothing(cases):
    for history, expected in cases:
        assert folded(history, lambda run, *_: decode_run(encode_run(run))) == encoded(expected)


def test_extra_ticks_change_nothing(cases):
    rng = random.Random(0)

    def tick_at_random(run, observed_at, changes):
        for at in sorted(rng.uniform(run.clock.arrived_at - 10, observed_at) for _ in range(3)):
            run = run and RunFold(HASTY_POLICY).tick(run, at, changes)
        return run

    for history, expected in cases:
        assert folded(history, tick_at_random) == encoded(expected)


def test_sparing_routine_events_the_checks_changes_nothing(cases, monkeypatch):
    monkeypatch.setattr("runvitals.tables.fold.is_untroubled", lambda *_: False)
    for history, expected in cases:
        assert encoded(judge(history, HASTY_POLICY, END)) == encoded(expected)


def test_redelivery_changes_nothing(cases):
    rng = random.Random(0)
    # A copy that comes after its run was forgotten opens a new run, so here none is.
    policy = build_policy(HASTY_POLICY.document() | {"retain_s": 1e6, "retain_stopped_s": 1e6})
    for history, _ in cases:
        delivered = []
        for index, (event, observed_at) in enumerate(history):
            copies = rng.choices(history[max(0, index - 63) : index + 1], k=rng.randrange(3))
            delivered += [(event, observed_at), *((copy.event, observed_at) for copy in copies)]
        assert encoded(judge(delivered, policy, END)) == encoded(judge(history, policy, END))


@pytest.mark.parametrize("seed", range(20))
def test_batch_boundaries_and_neighbouring_runs_change_nothing(seed):
    rng, run_ids = random.Random(seed), ("a", "b", "c")
    history = random_history(seed, 400, run_ids)
    cuts = [0, *sorted(rng.sample(range(1, 400), rng.randrange(1, 200))), 400]
    engine, changes = Engine(HASTY_POLICY, incidents=False), []
    for first, last in pairwise(cuts):
        saved, engine = (
            [encode_run(run) for run in engine.runs.states.values()],
            Engine(HASTY_POLICY, incidents=False),
        )
        for state in saved:
            engine.runs.load(decode_run(state).run_id, state)
        for event, observed_at in history[first:last]:
            changes += engine.feed(event, observed_at)
        changes += engine.advance(observed_at)
    changes += engine.advance(END)
    replayed = list(Replay(HASTY_POLICY, END).run(history))
    assert not engine.runs.states
    for run_id in run_ids:
        alone = judge([arrival for arrival in history if arrival.event.run_id == run_id], HASTY_POLICY, END)
        for together in (changes, replayed):
            assert encoded(change for change in together if change.run_id == run_id) == encoded(alone)


def under_changing_policies(seed):
    rng, engine, changes = random.Random(seed), Engine(HASTY_POLICY, incidents=False), []
    windows = (
        "max_period",
        "stale_window",
        "stale_lookback",
        "recur_window",
        "confirm_windows",
        "clear_steps",
    )
    for event, observed_at in random_history(seed):
        if rng.random() < 0.1:
            settings = {name: rng.choice([1, 2, 32]) for name in windows}
            settings |= {
                "stale_repeats": 1,
                "restart_runs": rng.choice([2, 9]),
                "stall_s": rng.choice([1, 900]),
            }
            engine.adopt(build_policy(rng.choice([{}, HASTY_POLICY.document()]) | settings), live=True)
        changes += engine.feed(event, observed_at)
    assert not any("run_closed" in change.evidence for change in changes)
    return changes


def test_the_records_of_a_run_tell_one_consistent_story_even_if_its_policy_changes(cases):
    for changes in [*(changes for _, changes in cases), *map(under_changing_policies, range(100))]:
        assert len({change.id for change in changes}) == len(changes)
        standing, earlier = {}, None
        for change in changes:
            if change.seq == 1:
                assert all(SEVERITY_RANK[last.severity] < 2 for last in standing.values())
                standing = {}
            else:
                assert change.seq == earlier.seq + 1
                assert parse_time(change.at) >= parse_time(earlier.at)
            last = standing.get((change.check, change.subject))
            assert change.previous == (last and last.to)
            is_same = last is not None and (last.to, last.severity) == (change.to, change.severity)
            assert is_same == ("on_time" in change.evidence)
            assert SEVERITY_RANK[change.run_severity] >= SEVERITY_RANK[change.severity]
            assert change.reason and change.next_action and "None" not in change.reason
            standing[change.check, change.subject] = earlier = change
