import random

import pytest

from tests.support.timeline import Timeline, fresh

LETTERS = "abcdefghijklmnopqrstuvwxyz"


@pytest.fixture
def run():
    return Timeline()


def test_the_first_event_reports_loop_and_deadline(run):
    run.heartbeat()
    assert [(c.seq, c.check, c.previous, c.to) for c in run.changes] == [
        (1, "loop", None, "working"),
        (2, "deadline", None, "uncertain"),
    ]


@pytest.mark.parametrize("basis", ["progress", "result", "error_class"])
def test_the_fourth_identical_step_is_a_loop_and_the_third_is_not(run, basis):
    run.calls("aaa", **{basis: "same"})
    assert run.verdict("loop") == "working"
    run.calls("a", **{basis: "same"})
    stuck = run.last("loop")
    assert (stuck.to, stuck.severity, stuck.run_severity) == ("stuck_loop", "critical", "critical")
    assert stuck.evidence.items() >= {"rule": "cycle", "period": 1, "basis": basis, "step": 4}.items()


@pytest.mark.parametrize("period", range(2, 13))
def test_a_cycle_fires_in_its_third_lap_with_its_shortest_period(run, period):
    run.calls(LETTERS[:period] * 2, progress="same")
    assert run.verdict("loop") == "working"
    run.calls(LETTERS[:period], progress="same")
    assert (run.verdict("loop"), run.last("loop").evidence["period"]) == ("stuck_loop", period)
    assert run.last("loop").evidence["tools"] == [f"tool_{letter}" for letter in LETTERS[:period]]


def test_a_cycle_longer_than_max_period_is_not_seen(run):
    run.calls(LETTERS[:13] * 4, progress="same")
    assert run.history("loop") == ["working"]


def test_repeats_inside_a_longer_cycle_are_not_the_cycle(run):
    run.calls("aaab" * 3, progress="same")
    assert run.last("loop").evidence["period"] == 4


@pytest.mark.parametrize("basis", ["progress", "result"])
def test_one_call_that_keeps_bringing_news_is_no_loop(run, basis):
    run.calls("a" * 30, **{basis: fresh})
    assert run.history("loop") == ["working"]


def test_new_results_do_not_hide_unchanged_progress(run):
    run.calls("aaaa", progress="same", result=fresh)
    assert run.verdict("loop") == "stuck_loop"


def test_new_progress_rules_out_a_repeated_result(run):
    run.calls("a" * 30, progress=fresh, result="same")
    assert run.history("loop") == ["working"]


def test_progress_reported_between_calls_rules_out_a_loop(run):
    for count in range(20):
        run.calls("a", result="same")
        run.progress(progress=fresh(count))
    assert run.history("loop") == ["working"]


def test_equal_calls_that_each_verify_an_effect_are_no_loop(run):
    for count in range(20):
        run.effect_intent(operation_id=fresh(count), request_hash="h")
        run.effect_transport(operation_id=fresh(count), status="ok", receipt_hash="h")
        run.calls("a", result="same")
    assert run.history("loop") == ["working"]


def test_flipping_between_two_states_is_no_progress(run):
    run.calls("ab" * 3, progress=lambda count: f"state-{count % 2}")
    assert run.verdict("loop") == "stuck_loop"


def test_the_order_within_a_batch_means_nothing(run):
    for batch, order in enumerate(["abc", "cab", "bca"]):
        run.calls(order, progress="same", batch=batch)
    assert (run.verdict("loop"), run.last("loop").evidence["period"]) == ("stuck_loop", 3)


def test_varied_calls_with_one_answer_are_stale_by_the_eighth(run):
    run.calls("abcde", result="blocked")
    assert run.verdict("loop") == "working"
    run.calls("fgh", result="blocked")
    stale = run.last("loop")
    assert (stale.to, stale.severity, stale.evidence["rule"]) == ("stuck_loop", "warning", "stale")


def test_a_repeated_error_counts_towards_stale_and_never_clears_it(run):
    run.calls(LETTERS, result=fresh, error_class="not_found")
    assert run.history("loop") == ["working", "stuck_loop"]


def test_a_policy_can_switch_off_stale():
    run = Timeline("stale = false")
    run.calls(LETTERS, result="blocked")
    assert run.history("loop") == ["working"]


def test_a_policy_can_switch_off_results():
    run = Timeline("use_results = false")
    run.calls("a" * 10, result="same")
    assert run.history("loop") == ["uncertain"]


@pytest.mark.parametrize(
    ("fields", "missing"), [({"result": "r"}, "signature"), ({"signature": "s"}, "evidence")]
)
def test_an_action_that_cannot_be_judged_is_uncertain(run, fields, missing):
    for _ in range(10):
        run.action(tool="write", **fields)
    assert (run.history("loop"), run.last("loop").evidence["missing"]) == (["uncertain"], missing)


def test_a_fatal_error_blocks_at_once_even_under_a_lease(run):
    run.lease(lease_id="l", kind="dependency", owner="ci", expires_at=500)
    run.calls("a", error_class="permission_lost")
    assert run.verdict("loop") == "blocked"


def test_silence_is_dated_when_it_became_too_long(run):
    run.at(100).heartbeat()
    assert run.at(1004).verdict("loop") == "working"
    assert run.at(5000).dated("loop") == ("unreachable", 1000)
    run.heartbeat()
    assert run.dated("loop") == ("working", 5000)


def test_a_call_in_flight_explains_silence_until_its_timeout(run):
    run.action_started(call_id="c", tool="test", timeout_s=2000)
    assert run.at(1999).verdict("loop") == "working"
    assert run.at(3000).dated("loop") == ("unreachable", 2000)


def test_a_run_known_only_from_outside_is_never_unreachable(run):
    run.outcome(verified=True, source="destination")
    run.effect_probe(operation_id="pay", matches=1, authoritative=True)
    assert run.at(100_000).history("loop") == ["working"]
    assert run.history("deadline") == ["uncertain"]


def test_the_rest_of_a_batch_does_not_hide_a_fatal_error(run):
    run.calls("a", error_class="permission_lost", batch=0)
    run.calls("bc", result=fresh, batch=0)
    assert run.history("loop") == ["blocked"]
    run.calls("d", result=fresh, batch=1)
    assert run.verdict("loop") == "working"


def test_two_laps_of_one_cycle_do_not_confirm_three_identical_steps(run):
    run.calls("abbabbb", progress="same")
    assert run.history("loop") == ["working"]


def test_two_laps_of_a_longer_cycle_do_not_put_off_the_fourth_identical_step(run):
    run.calls("abbbabbbb", progress="same")
    assert run.last("loop").evidence.items() >= {"period": 1, "step": 9}.items()


@pytest.mark.parametrize("calls", ["abc", "abb"])
def test_a_batch_is_named_whole_in_whatever_order_its_calls_finish(calls):
    rng = random.Random(0)
    for _ in range(60):
        run = Timeline()
        for batch in range(6):
            for call in rng.sample(calls, 3):
                run.calls(call, result=call, batch=batch)
        (alarm,) = (change for change in run.records("loop") if change.evidence.get("rule") == "cycle")
        assert sorted(alarm.evidence["tools"]) == [f"tool_{call}" for call in calls]


def test_a_cycle_made_only_of_acknowledgements_is_a_warning(run):
    run.calls("a" * 7, result="ok", acknowledged=True)
    assert (run.verdict("loop"), run.last("loop").severity) == ("stuck_loop", "warning")
    run.calls("ab" * 3, result="ok", acknowledged=lambda count: count % 2 == 0)
    assert run.last("loop").severity == "critical"


@pytest.mark.parametrize("result", ["ok", None])
def test_distinct_acknowledged_writes_are_never_a_loop_or_a_stall(run, result):
    for number in range(200):
        run.at(60 * number).calls([fresh(number)], result=result, acknowledged=True)
    assert (run.history("loop"), run.history("deadline")) == (["working"], ["uncertain"])
