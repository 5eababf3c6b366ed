"""An incident's members and figures follow what happens while it lasts."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from runvitals.tables.across.children import ChildrenWatch
from runvitals.tables.clock import Clock
from runvitals.verdicts import decode_update, encode_update
from tests.across.fleet import Fleet


def members(updates):
    found = defaultdict(set)
    for update in updates:
        found[update.incident].update(update.run_ids)
    return found


def fail_forty(fleet, at, name):
    for number in range(40):
        fleet.at(at + number).fail([f"{name}-{number}"] * 2)
    return {f"{name}-{number}" for number in range(40)}


def test_an_open_outage_counts_and_names_all_its_runs():
    fleet = Fleet()
    failed = fail_forty(fleet, 0, "run")

    (outage,), updates = fleet.incidents(), fleet.updates()
    assert members(updates) == {outage.id: failed}
    assert [update.number for update in updates] == list(range(1, 37))
    assert updates[-1].evidence["runs"] == 40 and "40 runs got down" in updates[-1].reason
    assert decode_update(encode_update(updates[-1])) == updates[-1]


def test_a_second_outage_is_a_second_incident():
    fleet = Fleet()
    first = fail_forty(fleet, 0, "first")
    fleet.at(50).call("healthy", result="fine")
    second = fail_forty(fleet, 200, "second")
    fleet.at(250).resolve("tool", "api")

    records = fleet.incidents()
    counts = [(one.to, one.evidence["runs"]) for one in records]
    assert counts == [("outage", 5), ("cleared", 40), ("outage", 5), ("resolved", 40)]
    assert members(fleet.updates()) == {records[0].id: first, records[2].id: second}


def supervise(fleet, children, **call):
    fleet.start("supervisor", chain_id="supervisor")
    for number in range(children):
        child = f"child-{number}"
        fleet.at(2 * number + 1).start(child, parent_run_id="supervisor", chain_id="supervisor")
        fleet.send(child, "model_call", model="small", **call)
        fleet.call(child, result=child)
        fleet.stop(child)
    return fleet


def test_a_chain_over_its_budget_has_its_present_total_its_members_and_its_root():
    fleet = supervise(Fleet("chain_budget_usd = 1"), 230, cost_usd=0.5)

    (raised,), updates = fleet.incidents(), fleet.updates()
    assert (raised.evidence["usd"], updates[-1].evidence["usd"]) == (1.5, 115)
    assert "$115.00" in updates[-1].reason
    assert {update.root for update in updates} == {"supervisor"}
    assert members(updates) == {raised.id: {"supervisor", *(f"child-{number}" for number in range(230))}}


def test_a_chains_budget_that_cannot_be_checked_is_one_warning():
    assert supervise(Fleet("chain_budget_usd = 1"), 9, input_tokens=5).story() == [("unpriced", 1)]
    assert supervise(Fleet("chain_budget_tokens = 99"), 9, input_tokens=5).story() == []
    assert supervise(Fleet(), 9).story() == []


def test_each_further_pod_that_repeats_an_effect_is_told_once():
    fleet = Fleet()
    for at, pod in enumerate("abbcc"):
        fleet.at(at).send(pod, "effect_intent", operation_id="refund", request_hash="h")

    second, third = fleet.incidents()
    assert (third.previous, third.to, third.run_id) == ("repeated_effect", "repeated_effect", "c")
    assert third.evidence.items() >= {"runs": 3, "run_ids": ["c", "b", "a"]}.items()
    assert members(fleet.updates()) == {second.id: {"a", "b", "c"}}


def test_an_orphan_that_starts_later_joins_the_incident():
    fleet = Fleet()
    fleet.start("early", parent_run_id="parent")
    fleet.stop("parent", "aborted")
    fleet.at(100).start("late", parent_run_id="parent")

    (orphaned,), updates = fleet.incidents(), fleet.updates()
    assert members(updates) == {orphaned.id: {"early", "late"}} and updates[-1].root == "parent"


def test_a_respawning_chain_keeps_its_figures_when_another_agent_brings_nothing():
    fleet = Fleet()
    for number, (agent, cause) in enumerate([("coder", "step_cap")] * 5 + [("reviewer", "natural")]):
        fleet.at(2 * number).start(f"child-{number}", parent_run_id="root", agent=agent)
        fleet.call(f"child-{number}", result="same")
        fleet.stop(f"child-{number}", cause)

    assert fleet.updates()[-1].reason.startswith(
        "coder was started again and again in the chain root: 4 runs"
    )


def test_an_outage_names_the_team_of_each_run_and_says_when_a_resolved_one_is_over():
    fleet = Fleet()
    for number in range(7):
        fleet.start(f"run-{number}", labels={"team": f"{number}"})
        fleet.fail([f"run-{number}"])
    fleet.at(5).resolve("tool", "api")
    fleet.at(10).call("healthy", result="fine")

    updates = fleet.updates()
    assert [one.labels["team"] for update in updates for one in update.names] == list("0123456")
    assert [update.is_over for update in updates] == [False, False, False, True]


@pytest.mark.parametrize(
    ("failure", "outages"),
    [
        ({"error_class": "error:1a2b3c4d", "found_nothing": True}, 0),
        *(
            ({"error_class": name}, 0)
            for name in ("FileNotFoundError", "not_found", "http_404", "CancelledError")
        ),
        ({"error_class": "ENOTFOUND"}, 1),
        ({"error_class": "error:8466e404@bd30b6"}, 1),
    ],
)
def test_an_answer_that_a_thing_is_not_there_is_no_outage(failure, outages):
    fleet = Fleet()
    fleet.fail("abcdef", **failure)
    assert len(fleet.incidents()) == outages


def test_an_event_asks_no_more_of_the_clock_as_the_orphans_grow(monkeypatch):
    fleet, asked = Fleet(), []
    fleet.stop("parent", "aborted")
    for number in range(1500):
        fleet.at(number / 10).start(f"child-{number}", parent_run_id="parent")
    row, passed = ChildrenWatch.row, Clock.passed
    counting = SimpleNamespace(passed=None)

    def counted_row(watch, clock, rules):
        counting.passed = lambda instant: asked.append(instant) or passed(clock, instant)
        return row(watch, counting, rules)

    monkeypatch.setattr(ChildrenWatch, "row", counted_row)
    assert fleet.updates()[-1].evidence["runs"] == 1500 and len(asked) < 4 * 1500
