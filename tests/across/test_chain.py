import pytest

from tests.across.fleet import Fleet


def child(fleet, number, cause="step_cap", result="same", agent="coder", parent="root", **call):
    """It lives from `10 * number` for five seconds."""
    run_id = f"child-{number}"
    fleet.at(10 * number).start(run_id, parent_run_id=parent, chain_id="root", agent=agent)
    if result:
        fleet.call(run_id, result=result, **call)
    fleet.at(10 * number + 5).stop(run_id, cause)


def supervised(children, policy="", **options):
    fleet = Fleet(policy)
    fleet.start("root", chain_id="root")
    for number in range(children):
        child(fleet, number, **options)
    return fleet


def test_the_first_child_brings_news_and_three_more_are_respawning():
    assert supervised(3).story() == []
    (incident,) = supervised(15).incidents()
    assert (incident.to, incident.group, incident.run_id) == ("respawning", "root", "child-3")
    assert incident.evidence["run_ids"] == ["child-1", "child-2", "child-3"]


@pytest.mark.parametrize(
    ("options", "story"),
    [
        ({"cause": "natural"}, [("circling", 85)]),
        ({"cause": "natural", "result": None}, []),
        ({"result": None}, [("respawning", 25)]),
        ({"policy": 'severity.stop.bounded_stop = "info"'}, [("circling", 85)]),
        ({"policy": "respawning = false\ncircling = false"}, []),
    ],
)
def test_what_counts(options, story):
    assert supervised(12, **options).story() == story


def test_a_child_that_returns_politely_from_a_loop_has_ended_badly():
    fleet = Fleet()
    for number in range(4):
        fleet.at(10 * number).start(f"child-{number}", parent_run_id="root")
        for _ in range(5):
            fleet.call(f"child-{number}", result="same")
        fleet.stop(f"child-{number}")
    assert fleet.story() == [("respawning", 30)]


def test_agents_that_take_turns_to_fail_are_circling():
    fleet = Fleet()
    for number in range(10):
        child(fleet, number, agent=f"agent-{number % 2}")
    assert fleet.story() == [("circling", 85)]


def test_a_fan_out_counts_once():
    fleet = supervised(1)
    for step in (
        lambda name: fleet.at(10).start(name, parent_run_id="root"),
        lambda name: fleet.at(15).stop(name, "timeout"),
    ):
        for number in range(20):
            step(f"parallel-{number}")
    child(fleet, 2)
    assert fleet.story() == []


@pytest.mark.parametrize(
    ("event", "clears"),
    [
        ({"type_": "user_input"}, True),
        ({"type_": "user_input", "automatic": True}, False),
        ({"type_": "progress", "progress": "new"}, True),
        ({"type_": "progress", "progress": "shown"}, False),
    ],
)
def test_news_at_once(event, clears):
    fleet = supervised(4, progress="shown")
    fleet.at(50).send("root", **event)
    assert fleet.story() == [("respawning", 35), *[("cleared", 50)] * clears]


@pytest.mark.parametrize(("news_at", "story"), [(None, [("circling", 160)]), (3, [("circling", 190)])])
def test_depth_counts_from_the_last_news(news_at, story):
    fleet = Fleet()
    for number in range(1, 21):
        parent = f"child-{number - 1}" if number > 1 else "root"
        child(fleet, number, "natural", "new" if number == news_at else None, parent=parent)
    assert fleet.story() == story


def test_a_budget_outranks_the_rest_and_stays():
    fleet = supervised(6, "chain_budget_tokens = 500", tokens=100)
    child(fleet, 6, "natural", "new")
    assert fleet.story() == [("respawning", 35), ("over_budget", 55)]
    assert fleet.incidents()[1].evidence["tokens"] == 600


def test_a_lone_root_is_no_chain_and_a_root_that_begins_afresh_has_spent_nothing():
    fleet = Fleet("chain_budget_usd = 1")
    for _ in range(2):
        fleet.start("root", chain_id="root")
        fleet.send("root", "model_call", cost_usd=2)
        fleet.stop("root")
    fleet.start("root")
    child(fleet, 1)
    assert fleet.story() == []


def test_a_trace_names_the_chain_of_a_run_that_names_none():
    fleet = Fleet()
    for number in range(3):
        fleet.at(number).start(f"run-{number}", trace_id="trace", parent_run_id=f"parent-{number}")
        fleet.stop(f"run-{number}", "tool_error")
    assert [(one.group, one.to) for one in fleet.incidents()] == [("trace", "respawning")]


def arrive_together(lives):
    """Children that fail, each with how long before the batch it began and stopped."""
    fleet = Fleet().at(10)
    for run_id, (began_s, stopped_s) in lives.items():
        fleet.start(run_id, parent_run_id="root", late_s=began_s)
        fleet.stop(run_id, "tool_error", late_s=stopped_s)
    return fleet


def test_a_fan_out_that_arrives_in_one_batch_still_counts_once():
    assert arrive_together(dict.fromkeys("abcdefghij", (2, 1))).story() == []


def test_runs_that_arrive_in_one_batch_count_in_their_own_order():
    (incident,) = arrive_together({"c": (6, 5), "b": (4, 3), "a": (2, 1)}).incidents()
    assert incident.evidence["run_ids"] == ["c", "b", "a"]


def test_a_host_whose_clock_is_behind_does_not_pass_for_a_fan_out():
    fleet = Fleet()
    for number in range(3):
        fleet.at(10 * number).start(f"child-{number}", parent_run_id="root", late_s=40 * number)
        fleet.at(10 * number + 5).stop(f"child-{number}", "tool_error", late_s=40 * number)
    assert fleet.story() == [("respawning", 25)]


def test_a_harness_that_says_the_same_again_and_again_is_no_news():
    fleet = supervised(0)
    for number in range(6):
        fleet.at(10 * number).send("root", "user_input", signature="continue")
        child(fleet, number, result=None)
    assert fleet.story() == [("respawning", 35)]


@pytest.mark.parametrize(
    ("policy", "options", "verdict"),
    [
        ("", {"result": None}, "respawning"),
        ("chain_budget_tokens = 250", {"cause": "natural", "tokens": 100}, "over_budget"),
    ],
)
def test_a_chain_that_has_something_to_lose_outlasts_its_root_by_hours(policy, options, verdict):
    fleet = supervised(0, policy)
    fleet.stop("root")
    for number in (0, 1000, 2000):
        child(fleet, number, **options)
    assert fleet.story() == [(verdict, 20005)]
