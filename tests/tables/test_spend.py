import pytest

from runvitals.tables.checks.loop import loop_so_far
from runvitals.tables.codec import decode_run, encode_run
from tests.support.timeline import Timeline, fresh


@pytest.fixture
def run():
    return Timeline()


def test_spend_is_silent_with_no_budget_and_within_one(run):
    run.model_call(input_tokens=10**9, cost_usd=500)
    run.run_started(budget_usd=1000)
    assert run.history("spend") == []


def test_cached_tokens_are_part_of_the_input_and_a_last_call_counts(run):
    run.calls("a", result="first", tokens=100)
    run.model_call(input_tokens=4000, cached_tokens=3000, output_tokens=1000)
    run.run_stopped(cause="aborted")
    assert run.last("stop").evidence["tokens"] == 5100


@pytest.mark.parametrize(
    ("budget", "cost"),
    [({"budget_usd": 1}, {"cost_usd": 0.1}), ({"budget_tokens": 10}, {"output_tokens": 1})],
)
def test_a_budget_warns_at_four_fifths_and_is_broken_only_beyond_the_whole(run, budget, cost):
    run.run_started(**budget)
    run.progress(progress="begun")
    verdicts = []
    for _ in range(11):
        run.model_call(**cost)
        verdicts.append(run.verdict("spend"))
    assert verdicts == [None] * 7 + ["budget_risk"] * 3 + ["over_budget"]
    assert run.last("spend").evidence.items() >= (budget | {"limit": next(iter(budget))}).items()


def test_the_policys_budget_is_for_runs_that_declare_none():
    undeclared, declared = Timeline("budget_tokens = 100"), Timeline("budget_tokens = 100")
    declared.run_started(budget_tokens=1000)
    for run in (undeclared, declared):
        run.calls("abc", result=fresh, tokens=70)
    assert (undeclared.history("spend"), declared.history("spend")) == (["over_budget"], [])


def test_a_stop_ends_the_risk(run):
    run.run_started(budget_tokens=100)
    run.model_call(input_tokens=90)
    run.run_stopped(cause="natural")
    assert run.history("spend") == ["budget_risk", "within_budget"]


def test_over_budget_stays_for_as_long_as_its_task(run):
    run.run_started(budget_tokens=100)
    run.model_call(input_tokens=101)
    run.run_started(budget_tokens=1000)
    run.run_stopped(cause="natural")
    assert run.history("spend") == ["over_budget"]
    run.run_started(budget_tokens=100)
    assert run.verdict("spend") == "within_budget"


def test_the_call_that_passes_a_cap_is_no_fault_and_the_next_is(run):
    run.run_started(max_tokens=1000)
    run.calls("abc", result=fresh, tokens=400)
    run.calls("d", result=fresh)
    assert run.history("spend") == []
    run.model_call(output_tokens=1)
    assert (run.verdict("spend"), run.last("spend").evidence["limit"]) == ("over_budget", "max_tokens")


def test_a_loops_records_say_what_it_has_cost(run):
    def step(signature, result):
        run.model_call(input_tokens=100, cost_usd=0.1)
        run.calls(signature, result=result)

    for signature in "xyaaaa":
        step(signature, signature)
    cost = {"tokens_since_evidence": 300, "usd_since_evidence": 0.3}
    assert run.last("loop").evidence.items() >= cost.items()
    for signature in "aabc":
        step(signature, signature)
    cost = {"cleared_by": "results", "tokens_since_evidence": 600, "usd_since_evidence": 0.6}
    assert run.last("loop").evidence.items() >= cost.items()


def test_a_cost_that_was_not_reported_is_left_out(run):
    run.calls("aaaa", result="same", tokens=5)
    assert [name for name in run.last("loop").evidence if "since" in name] == ["tokens_since_evidence"]


def test_the_state_keeps_a_long_loops_start_laps_and_cost(run):
    run.calls("xyz", result=fresh)
    assert loop_so_far(run.state.task) is None
    run.calls("ab" * 150, result=lambda count: f"same {count % 2}", tokens=1)
    run.run_stopped(cause="aborted")
    expected = {"first_step": 4, "last_step": 303, "laps": 150, "tokens_since_evidence": 298}
    assert loop_so_far(run.state.task).items() >= expected.items()


@pytest.mark.parametrize(
    ("budget", "call", "missing"),
    [
        ("budget_usd", {"input_tokens": 9}, "cost"),
        ("budget_usd", {}, "usage"),
        ("budget_tokens", {"input_tokens": 0}, "usage"),
        ("budget_usd", {"input_tokens": 9, "error_class": "cut_off"}, "cost"),
        ("budget_usd", {"error_class": "overloaded"}, None),
        ("budget_tokens", {"error_class": "overloaded"}, None),
        ("budget_usd", {"input_tokens": 9, "cost_usd": 0}, None),
        ("budget_tokens", {"reply": "r", "cost_usd": 0}, None),
        ("budget_tokens", {"input_tokens": 9}, None),
        ("max_steps", {}, None),
    ],
)
def test_a_budget_that_cannot_be_checked_is_a_warning(budget, call, missing):
    run = Timeline()
    run.run_started(**{budget: 100})
    run.calls("a", result=fresh)
    run.model_call(model="new", **call)
    assert run.history("spend") == ["unpriced"] * bool(missing)
    run.run_stopped(cause="natural")
    told = [(one.severity, one.evidence["tool"], one.evidence["missing"]) for one in run.records("spend")]
    assert told == [("warning", "model:new", missing)] * bool(missing)


def test_what_is_priced_can_still_pass_the_budget():
    run = Timeline("budget_usd = 1")
    run.model_call(input_tokens=9)
    run.model_call(input_tokens=9, cost_usd=2)
    assert run.history("spend") == ["unpriced", "over_budget"]


def test_a_run_may_report_its_tokens_in_its_actions():
    run = Timeline("budget_tokens = 100")
    run.calls("a", result=fresh, tokens=5)
    run.model_call(reply="done")
    assert run.history("spend") == []


def test_no_sum_of_tokens_is_too_large_to_store():
    run = Timeline()
    for _ in range(1100):
        run.run_started()
        run.model_call(input_tokens=2**53)
        run.run_stopped(cause="aborted")
    assert decode_run(encode_run(run.state)) == run.state


def test_the_policy_gives_a_budget_of_steps_to_a_run_that_has_none():
    for own, history in ((None, ["budget_risk", "over_budget"]), (100, [])):
        run = Timeline("budget_steps = 10")
        run.run_started(budget_steps=own)
        run.calls("a" * 11, result=fresh)
        assert run.history("spend") == history


def test_a_budget_that_is_passed_by_under_a_cent_says_by_how_much():
    run = Timeline("budget_usd = 1")
    run.model_call(cost_usd=1.004)
    assert run.last("spend").reason.endswith("$1.004 of $1.00")
