"""Incidents and their members, as the real fold fills them."""

import pytest

from runvitals.streams.log.mutes import Mute
from runvitals.streams.storage.incidents import matching_episodes, open_episodes
from runvitals.streams.storage.runs import RunFilter
from runvitals.tables.policy import parse_policy
from tests.server.scenes import action, capped, event, failing, healthy, outage
from tests.storage.embedded import START


def fail(server, name, *, alarms):
    """Forty runs, each of which either loops on the dead tool or tries it once."""
    run_ids = {f"{name}-{number}" for number in range(40)}
    for run_id in sorted(run_ids):
        server.send(*failing(run_id, "search")[: 5 if alarms else 2])
        server.wait(0.3)
    server.wait(2)
    return run_ids


def mend(server):
    server.send(action("fine", "search", "q", "found"))
    server.wait(server.policy.defaults.outage_clear_s + 2)


def members(incident):
    assert incident["total_runs"] == incident["evidence"]["runs"] == len(incident["runs"])
    return {run["run_id"] for run in incident["runs"]}


@pytest.mark.parametrize("alarms", [False, True])
def test_all_the_runs_of_an_outage_are_counted_and_listed_during_it_and_after(server, alarms):
    failed = fail(server, "first", alarms=alarms)
    (during,) = server.incidents()
    assert (during["state"], members(during), "40 runs" in during["reason"]) == ("critical", failed, True)
    server.restart()
    mend(server)
    (after,) = server.incidents()
    assert (after["state"], members(after)) == ("closed", failed)
    assert set(server.listed(incidents=(("tool", "search"),))) == failed


def test_a_second_outage_of_a_tool_is_a_second_incident(server):
    first = fail(server, "first", alarms=True)
    mend(server)
    second = fail(server, "second", alarms=True)
    later, earlier = server.incidents()
    assert (later["id"], later["state"], members(later)) == ("tool:search", "critical", second)
    assert (earlier["id"], earlier["state"], members(earlier)) == ("tool:search", "closed", first)
    assert set(server.listed(episode=earlier["episode"])) == first
    assert open_episodes(server.store, "first-0") == []


def test_a_chain_has_its_present_total_each_members_cost_and_its_root(server):
    server.policy = parse_policy("chain_budget_usd = 1")
    server.restart()
    server.send(event("run_started", "boss", agent="supervisor"))
    for child in (f"child-{number}" for number in range(230)):
        paid = event("model_call", child, cost_usd=0.5), action(child, "read", child, child)
        server.send(
            *healthy(child, parent_run_id="boss"), *paid, event("run_stopped", child, cause="natural")
        )
        server.now += 0.1
    server.wait(2)
    (chain,) = server.incidents()
    assert (chain["root"], chain["runs"][0]["agent"], chain["total_runs"]) == ("boss", "supervisor", 231)
    assert (chain["evidence"]["usd"], "$115" in chain["reason"]) == (115, True)
    assert [(run["parent_run_id"], run["spend"]["usd"]) for run in chain["runs"][1:]] == [("boss", 0.5)] * 230


def test_a_third_pod_that_sends_the_same_refund_is_in_the_incident(server):
    for pod in "abc":
        server.send(event("effect_intent", pod, operation_id="refund", request_hash="same"))
        server.wait(2)
    (repeat,) = server.incidents()
    assert members(repeat) == {"a", "b", "c"}
    assert [episode.id for episode in open_episodes(server.store, "c")] == [repeat["episode"]]


def test_a_search_finds_incidents_by_their_runs_or_their_own_words(server):
    server.send(*outage("search"), *outage("fetch"), *capped("apart"))
    server.wait(2)

    def found(**wanted):
        return [
            episode.records.latest.group for episode in matching_episodes(server.store, RunFilter(**wanted))
        ]

    assert (found(terms=(("agent", "fetch"),)), found(words=("apart",))) == (["fetch"], [])
    assert sorted(found(words=("outage",))) == ["fetch", "search"]
    server.mute(Mute(until=START + 99, check="tool", group="search"))
    assert [(one["group"], one["state"]) for one in server.incidents()] == [
        ("fetch", "critical"),
        ("search", "muted"),
    ]


def test_retention_takes_a_closed_incident_with_its_members(server):
    fail(server, "first", alarms=False)
    server.forget_before(server.now)
    assert server.verdicts("tool") == ["outage"]
    mend(server)
    server.forget_before(server.now + 1)
    assert server.incidents() == server.connection.execute("SELECT * FROM members").fetchall() == []


def test_a_critical_outage_is_found_under_critical_though_its_runs_are_muted(server):
    failed = fail(server, "first", alarms=True)
    server.mute(*(Mute(until=START + 999, run_id=run_id) for run_id in failed))
    assert len(matching_episodes(server.store, RunFilter(groups=("critical",)))) == 1
    assert matching_episodes(server.store, RunFilter(groups=("warning",))) == []


def test_a_resolved_outage_goes_on_until_the_tool_is_mended(server):
    fail(server, "first", alarms=False)
    server.send(event("resolution", "first-0", check="tool", subject="search", by="ana"))
    later = fail(server, "later", alarms=False)
    (resolved,) = server.incidents()
    assert (resolved["verdict"], resolved["goes_on"], later < members(resolved)) == ("resolved", True, True)
    mend(server)
    assert [(one["goes_on"], one["total_runs"], one["evidence"]["runs"]) for one in server.incidents()] == [
        (False, 80, 80)
    ]
