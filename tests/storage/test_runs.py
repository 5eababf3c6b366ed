"""The tables of runs and alarms, as the real fold fills them."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from runvitals.streams.analysis.trends.question import Question
from runvitals.streams.analysis.trends.summing import sum_up
from runvitals.streams.log import Arrival
from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.mutes import Mute
from runvitals.streams.server.api.queries import run_filter
from runvitals.streams.server.backends.writer import open_writer
from runvitals.streams.server.view import counters
from runvitals.streams.storage import runs
from runvitals.streams.storage.database import open_scratch
from runvitals.streams.storage.indexer import Added
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.terms import Where
from runvitals.tables.story import loop_so_far
from runvitals.wire import event_from_fields
from tests.server.scenes import action, capped, double_charge, event, finished, good_steps, healthy, looping
from tests.storage.embedded import START, Embedded, stored_events
from tests.support.random_history import HASTY_POLICY, random_history

V1, V2 = {"labels": {"version": "v1"}}, {"labels": {"version": "v2"}}
HAD_A_LOOP = ("had", "stuck_loop")


def stop(run_id):
    return event("run_stopped", run_id, cause="natural")


def moved(run_id):
    return event("progress", run_id, progress="moved")


def paid_laps(run_id, count):
    return [event("model_call", run_id, cost_usd=0.1), action(run_id, "search", "q", "none")] * count


def linked(server, figure):
    return sum(runs.count_runs(server.store, run_filter(parse_qsl(figure.query))).values())


def test_a_run_that_begins_afresh_is_running_again(server):
    server.send(*finished("job"))
    assert server.groups() == {"ended": 1}
    server.send(*healthy("job"))
    assert server.groups() == {"running": 1}


def test_a_forgotten_run_needs_nobody_and_its_id_may_return(server):
    server.send(*looping("job", agent="old", task_class="old"))
    server.restart(after=8 * 86_400)
    server.wait(15)
    assert server.groups() == {"ended": 1}
    server.send(*healthy("job"))
    run = server.run("job")
    assert [one["verdict"] for one in run["verdicts"]] == ["uncertain", "working"]
    assert (run["agent"], run["task_class"]) == (None, None)


def test_a_run_that_was_closed_has_no_alarm_left(server):
    server.send(*double_charge("job"), *looping("job"))
    last = replace(
        server.changes()[-1], id="last", to="expired", severity="info", evidence={"run_closed": ""}
    )
    with server.indexer.transaction():
        server.indexer.add([(Judged(last, 0), server.now, 0, 99)])
    assert server.groups() == {"ended": 1}


def rerun_on_another_version(server):
    for number in range(40):
        run_id = f"new-{number}"
        server.send(*finished(f"old-{number}", **V1))
        server.send(*([*looping(run_id, **V2), stop(run_id)] if number < 16 else finished(run_id, **V2)))
    server.wait(5)
    for number in range(16):
        server.send(*finished(f"new-{number}", **V1))


def test_runs_that_are_run_again_on_another_version_still_count_against_the_first(server):
    rerun_on_another_version(server)
    trends = server.trends(compare=("version=v1", "version=v2"))
    row = next(row for row in trends.comparison if row.name == "stuck_loop")
    assert (row.first.runs, row.first.of, row.second.runs, row.second.of) == (0, 56, 16, 40)
    assert (row.finding, trends.all.runs) == ("worse", 80)
    assert (linked(server, row.first), linked(server, row.second)) == (0, 16)
    of_v2 = server.trends(labels=("version=v2",)).all
    assert of_v2.runs == linked(server, of_v2) == 40


def hand_off(server):
    billing = event("run_started", "ticket", agent="billing")
    server.send(*looping("ticket", agent="triage"), moved("ticket"), billing)


def test_the_agent_that_looped_is_blamed_and_not_the_one_it_handed_off_to(server):
    hand_off(server)
    assert [(row.name, row.runs, row.of) for row in server.trends().agents] == [("triage", 1, 1)]
    assert server.listed(HAD_A_LOOP, ("agent", "triage")) == ["ticket"]
    assert server.listed(HAD_A_LOOP, ("agent", "billing")) == []
    assert server.listed(("agent", "billing")) == ["ticket"]
    assert server.connection.execute("SELECT policy FROM alarms").fetchall() == [(server.policy.id,)]


def test_a_later_start_fills_in_what_an_alarm_lacked_but_a_rerun_does_not(server):
    server.send(*looping("traced"), event("run_started", "traced", agent="coder", **V2))
    server.send(*looping("rerun"), stop("rerun"), *healthy("rerun", agent="coder", **V2))
    assert server.listed(HAD_A_LOOP, ("agent", "coder"), ("label", "version=v2")) == ["traced"]


@pytest.mark.parametrize("then", [[], [stop("run")], [stop("run"), *healthy("run")]])
def test_a_loop_that_goes_on_after_its_resolution_has_its_whole_cost(server, then):
    server.send(event("run_started", "run"), *paid_laps("run", 10))
    server.send(event("resolution", "run", check="loop", by="ana"))
    server.send(*paid_laps("run", 90), *then)
    loops = server.trends().loops
    assert (loops.total.loops, loops.total.usd, loops.still_open) == (1, 9.9, 0)
    if not then:
        assert loop_so_far(server.store.saved_run("run"))["usd_since_evidence"] == pytest.approx(9.9)


@pytest.mark.parametrize("is_resolved", [False, True])
def test_a_loop_that_began_before_the_span_counts_if_it_spends_in_it(server, is_resolved):
    server.send(*paid_laps("over", 10), stop("over"), *paid_laps("run", 10))
    if is_resolved:
        server.send(event("resolution", "run", check="loop", by="ana"))
    server.wait(30)
    server.send(*paid_laps("run", 5))
    trends = server.trends(since=START + 20, until=START + 40)
    total = trends.loops.total
    assert (total.run_ids, total.usd, linked(server, total), trends.alarms[0].runs) == (["run"], 1.4, 1, 0)


@pytest.mark.slow
def test_a_link_lists_all_of_over_40_000_ended_runs(server):
    server.send(*finished("run"))
    last = next(change for change in server.changes() if change.to == "ended")
    copies = (replace(last, id=str(number), run_id=str(number)) for number in range(41_000))
    with server.indexer.transaction():
        server.indexer.add([(Judged(copy, 0), START, 0, 0) for copy in copies])
    figure = server.trends().all
    assert figure.runs == linked(server, figure) == server.groups()["ended"] == 41_001


def test_an_alarm_that_is_said_again_once_its_run_is_on_time_is_one_alarm(server):
    server.send(*(event_from_fields(each | {"ts": START - 700}) for each in looping("run")))
    server.send(event("heartbeat", "run"))
    assert server.verdicts("loop").count("stuck_loop") == 2
    assert server.connection.execute(
        "SELECT count(*) FROM alarms WHERE findings LIKE '%loop%'"
    ).fetchone() == (1,)
    server.send(moved("run"))
    assert server.trends().loops.still_open == 0


def test_mutes_move_runs_between_groups_until_they_end_even_while_the_server_is_down(server):
    server.send(*looping("loud", agent="a"), *capped("other", agent="b"))
    server.mute(Mute(until=START + 10, agent="a"), Mute(until=START + 99, run_id="other", by="ana"))
    assert (server.groups(), server.run("other")["mute"]["by"]) == ({"muted": 2}, "ana")
    server.restart(after=20)
    with server.indexer.transaction():
        server.indexer.end_expired_mutes(server.now)
    assert (server.groups(), server.run("loud")["mute"]) == ({"critical": 1, "muted": 1}, None)
    server.send(event("resolution", "other", check="stop", by="ana"))
    assert server.store.mutes() == []


def test_a_turn_that_cannot_be_written_leaves_no_trace_in_the_list(server):
    server.send(*healthy("run"))
    server.connection.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.OperationalError):
        server.send(event("run_started", "run", agent="lost"), action("run", "lost", 1, "x"))
    server.connection.execute("PRAGMA query_only = OFF")
    server.send(stop("run"))
    assert (server.groups(), server.listed(words=("lost",))) == ({"ended": 1}, [])


def test_retention_takes_ended_runs_with_their_alarms_and_keeps_what_needs_a_person(server):
    server.send(*looping("over", agent="a"), moved("over"), *finished("over"), *capped("open", agent="b"))
    server.forget_before(START + 1)
    assert (server.listed(), server.run("open")["verdicts"][0]["verdict"]) == (["open"], "bounded_stop")
    assert runs.commonest_values(server.store, 9)["agent"] == [{"value": "b", "runs": 1}]
    assert {change.run_id for change in server.changes()} == {"open"}
    assert [alarm.name for alarm in server.trends().alarms] == ["any", "bounded_stop"]


@pytest.mark.parametrize("text", ['a"b', "\x00\n ü🙂", "%", '"],["agent","x'])
def test_any_text_finds_its_run_and_no_other(server, text):
    server.send(*looping(f"{text}!", agent=text, labels={"k": text}), *looping("other", agent="x"))
    for span in ({}, {"since": START}):
        assert server.listed(("agent", text), ("label", f"k={text}"), **span) == [f"{text}!"]
        assert server.listed(("agent", "x"), HAD_A_LOOP, **span) == ["other"]
    assert server.listed(words=(f"{text}!",)) == [f"{text}!"]


@pytest.mark.parametrize("seed", range(3))
def test_the_kept_counts_are_those_of_the_rows(tmp_path, seed):
    dice = random.Random(seed)
    with closing(Embedded(tmp_path, HASTY_POLICY)) as server:
        for each, observed_at in random_history(seed, 150, run_ids="abcde"):
            server.restart(after=observed_at - server.now) if dice.random() < 0.2 else None
            server.now = observed_at
            server.send(each)
            server.forget_before(observed_at - 100) if dice.random() < 0.1 else None
            rows = runs.summaries(server.store, Where("rank IS NOT NULL"))
            assert server.groups() == Counter(run.group for run in rows)
            for term, count in Counter(term for run in rows for term in run.terms()).items():
                kept = "SELECT sum(runs) FROM term_counts WHERE term = json_array(?, ?)"
                assert server.connection.execute(kept, term).fetchone() == (count,)


@pytest.mark.parametrize("scene", [rerun_on_another_version, hand_off])
@pytest.mark.parametrize("events_come", ["first", "last"])
async def test_a_brokers_copy_has_the_same_tables_whichever_topic_is_ahead(
    server, tmp_path, scene, events_come
):
    scene(server)
    verdicts = [
        (Judged(one.change, 0), one.observed_at, 0, one.offset) for one in server.store.all_verdicts()
    ]
    events = [(Arrival(each, each.ts), offset) for offset, each in enumerate(stored_events(tmp_path))]
    with closing(open_scratch()) as db, open_writer(copy := Store(db), "log") as writer:
        for topic in ("events", "verdicts") if events_come == "first" else ("verdicts", "events"):
            await (writer.add_events(events, 10**6) if topic == "events" else writer.add_verdicts(verdicts))
        assert sum_up(copy, Question()) == server.trends()
        for run_id in server.listed():
            assert runs.describe_runs(copy, [runs.find_run(copy, run_id)]) == [server.run(run_id)]


def test_agents_past_the_limit_share_one_series(monkeypatch):
    monkeypatch.setattr("runvitals.streams.metrics.MAX_AGENTS", 2)
    counted = counters.Counters({})
    starts = [Arrival(event_from_fields(event("run_started", "r", agent=name)), 4e9) for name in "abcda"]
    counted.count(Added([], starts, [], []))
    (started,) = (family for family in counted.collect() if family.name == "runvitals_runs_started")
    assert {sample.labels["agent"]: sample.value for sample in started.samples} == {
        "a": 2,
        "b": 1,
        "other": 2,
    }


def test_two_values_of_one_label_or_two_agents_mean_either(server):
    for team in "abc":
        server.send(*looping(team, agent=team, labels={"team": team, "env": "prod"}))
    either = ("label", "team=a"), ("label", "team=b")
    assert server.listed(*either, ("label", "env=prod")) == server.listed(*either, HAD_A_LOOP) == ["a", "b"]
    assert server.listed(*either, ("agent", "b"), ("agent", "c")) == ["b"]
    assert server.trends(labels=("team=a", "team=b")).all.runs == 2


def test_a_search_finds_a_severity(server):
    server.send(*looping("a"), *capped("b"), *healthy("c"))
    assert (server.listed(words=("critical",)), server.listed(words=("warning",))) == (["a"], ["b"])


def test_a_run_is_not_called_muted_while_one_of_its_alarms_is_heard(server):
    server.send(*looping("run"), *double_charge("run"))
    server.mute(Mute(until=START + 99, verdict="stuck_loop", by="ana"))
    run = server.run("run")
    assert (run["group"], run["mute"]) == ("critical", None)
    assert [one["verdict"] for one in run["verdicts"] if one["mute"]] == ["stuck_loop"]


def test_a_shorter_mute_by_another_person_leaves_the_longer_in_force(server):
    server.send(*looping("run", agent="a"))
    long, short = Mute(until=START + 99, agent="a", by="ana"), Mute(until=START + 9, agent="a", by="ben")
    server.mute(long, short)
    assert (len(server.store.mutes()), server.run("run")["mute"]["by"]) == (2, "ana")
    server.mute(replace(long, until=0))
    assert server.run("run")["mute"]["by"] == "ben"


def test_a_run_of_mostly_bare_calls_is_not_judged_and_its_agent_is_named(server):
    def bare(run_id, count):
        return [event("action", run_id, tool="search")] * count

    server.send(event("run_started", "blind", agent="adk"), *bare("blind", 3))
    server.send(*bare("blind", 5), action("blind", "read", 1, "page"))
    server.send(*healthy("mostly", agent="fine"), *good_steps("mostly", 3), *bare("mostly", 1))
    assert (server.listed(("verdict", "not_judged")), server.run("blind")["not_judged"]) == (["blind"], True)
    server.send(stop("blind"))
    ((agent, calls, run),) = runs.blind_agents(server.store, START)
    assert (agent, calls, run.run_id) == ("adk", 8, "blind")
    server.send(*healthy("blind"), *good_steps("blind", 9))
    assert server.listed(("verdict", "not_judged")) == runs.blind_agents(server.store, START) == []


def test_a_resolved_loop_goes_on_until_the_run_moves(server):
    server.send(*looping("run"), event("resolution", "run", check="loop", by="ana"))
    assert [one["verdict"] for one in server.run("run")["verdicts"] if one["goes_on"]] == ["resolved"]
    server.send(moved("run"))
    assert not any(one["goes_on"] for one in server.run("run")["verdicts"])


def test_a_kept_row_follows_its_run(server):
    known, groups = {}, []
    for change in (
        lambda: server.send(*looping("run")),
        lambda: server.mute(Mute(run_id="run", until=server.now + 60, since=server.now, by="ana")),
        lambda: server.send(event("resolution", "run", check="loop", by="ana")),
        lambda: server.send(event("run_stopped", "run", cause="natural")),
    ):
        change()
        page = runs.page_of_runs(server.store, runs.RunFilter(), 10)
        for _ in range(2):
            (row,) = runs.rows_of(server.store, page, known)
            assert json.loads(bytes(row)) == server.run("run")
        groups.append(server.run("run")["group"])
    assert groups == ["critical", "muted", "running", "ended"]
