from contextlib import suppress

import pytest

from runvitals import Guard, GuardStop
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.analysis.replay.guard_trial import GuardTrial
from runvitals.streams.log import Arrival, Rejection


def work(run, queries):
    with suppress(GuardStop), run:
        for query in queries:
            run.steer()
            run.model_call(input_tokens=100, cost_usd=0.01)
            run.call("search", {"query": query}).finish(f"An article of {len(query)} pages.")


def trial_of(events):
    return GuardTrial(Replay()).run([Rejection("f:1", "not JSON"), *(Arrival(e, e.ts) for e in events)])


def test_it_counts_the_runs_and_what_their_stops_would_have_saved(monitor):
    fresh = ["b" * length for length in range(2, 5)]
    scripts = {"well": fresh, "brief": ["a"] * 5 + fresh, "stuck": ["a"] * 20, "late": ["a"] * 8 + fresh}
    for run_id, queries in scripts.items():
        work(monitor.client.run(run_id=run_id), queries)
    trial = trial_of(monitor.events)
    assert (trial.as_json()["runs"], trial.nudged) == (4, {"brief", "stuck", "late"})
    assert (trial.stopped, trial.cut_short) == ({"stuck", "late"}, {"late"})
    assert (trial.spent.steps, trial.saved.steps, trial.saved.tokens) == (42, 13 + 4, 1700)
    assert trial.saved.usd == pytest.approx(0.17)


def test_it_stops_where_a_real_guard_does(monitor):
    work(monitor.client.run(run_id="free"), "ab" * 15)
    trial, before = trial_of(monitor.events), len(monitor.events)
    work(monitor.client.run(guard=Guard(stop_after=3)), "ab" * 15)
    assert trial.spent.steps - trial.saved.steps == trial_of(monitor.events[before:]).spent.steps < 30


def test_nothing_is_saved_of_a_later_task_under_the_same_id(monitor):
    work(monitor.client.run(run_id="chat"), "a" * 10)
    later = monitor.client.run(run_id="chat")
    later.user_input("something else")
    work(later, ["bb", "ccc"])
    trial = trial_of(monitor.events)
    assert (trial.spent.steps, trial.saved.steps, trial.cut_short) == (12, 3, set())


@pytest.mark.parametrize("automatic", [True, False])
def test_a_harness_that_starts_the_loop_again_buys_it_no_further_chances(monitor, automatic):
    for turn in range(6):
        run = monitor.client.run(run_id="driven")
        run.user_input(f"go on {turn}", automatic=automatic)
        work(run, "a" * (5 if turn == 0 else 2))
    assert trial_of(monitor.events).stopped == ({"driven"} if automatic else set())
