"""The embedded fold on virtual time."""

import sqlite3
from contextlib import closing

import pytest

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log.policies import order_of
from runvitals.streams.server.backends.stored_fold import Delivery
from runvitals.streams.storage.history import read_log
from runvitals.tables.keyed import Packed
from runvitals.tables.policy import parse_policy
from runvitals.wire import event_from_fields
from tests.storage.embedded import START, Embedded, stored_events
from tests.support.random_fleet import FLEET_POLICY, by_subject, random_fleet
from tests.support.random_history import HASTY_POLICY, random_history


@pytest.fixture
def server(tmp_path):
    with closing(Embedded(tmp_path, HASTY_POLICY)) as embedded:
        yield embedded


def at(seconds, type_, **fields):
    return event_from_fields({"type": type_, "run_id": "run", "ts": START + seconds, **fields})


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_its_verdicts_equal_a_replay_of_its_history_through_restarts(server, tmp_path, seed):
    for number, (event, observed_at) in enumerate(random_history(seed, 150, run_ids="abc")):
        if number % 7 == seed % 7:
            server.restart(after=observed_at - server.now)
        server.wait(observed_at - server.now)
        server.send(event)
    server.wait(1000)  # past retention, so that no timer is left within its grace
    replayed = list(Replay(HASTY_POLICY, until=server.now, incidents=True).run(read_log(tmp_path)))
    assert len(replayed) > 10
    assert by_subject(server.changes()) == by_subject(replayed)


def test_events_that_waited_out_a_restart_are_not_taken_for_silence(server):
    server.send(at(0, "run_started"))
    server.restart(after=300)
    server.wait(4)
    server.send(*(at(seconds, "heartbeat") for seconds in range(30, 301, 30)))
    server.wait(30)
    assert server.verdicts("loop") == ["working"]


def test_a_deadline_that_passed_during_a_restart_is_reported_and_dated_right(server):
    server.send(at(0, "run_started", deadline_at=START + 60))
    server.restart(after=80)
    server.wait(15)
    (change,) = [change for change in server.changes() if change.to == "deadline_exceeded"]
    assert change.at == "2027-01-15T08:01:00Z"


def test_an_event_that_queued_behind_a_slow_turn_is_on_time(server):
    server.send(at(0, "run_started", deadline_at=START + 2))
    server.now += 20
    server.turn([], until=START + 0.5)
    server.turn([Delivery([at(1, "run_stopped", cause="natural")], START + 1)], server.now)
    assert server.verdicts("deadline") == ["uncertain", "ended"]


def test_a_turn_that_cannot_be_written_never_happened(server, tmp_path):
    same = at(0, "action", tool="search", signature="s", result="r")
    server.send(same, same)
    server.connection.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.OperationalError):
        server.send(same, same)
    server.connection.execute("PRAGMA query_only = OFF")
    server.send(same)
    assert (server.verdicts("loop"), len(stored_events(tmp_path))) == (["working"], 3)
    server.send(same)
    assert server.verdicts("loop") == ["working", "stuck_loop"]


@pytest.mark.parametrize("seed", range(6))
def test_its_incidents_equal_a_replay_through_restarts_and_failed_turns(server, tmp_path, seed):
    server.policy = FLEET_POLICY
    server.restart()
    for number, (event, observed_at) in enumerate(random_fleet(seed)):
        if number % 23 == seed:
            server.restart(after=observed_at - server.now)
        server.wait(observed_at - server.now)
        if number % 31 == seed:
            server.connection.execute("PRAGMA query_only = ON")
            with pytest.raises(sqlite3.OperationalError):
                server.send(event)
            server.connection.execute("PRAGMA query_only = OFF")
        server.send(event)
    server.wait(200)
    replayed = list(Replay(FLEET_POLICY, until=server.now, incidents=True).run(read_log(tmp_path)))
    assert any(change.check == "tool" for change in replayed)
    assert by_subject(server.changes()) == by_subject(replayed)


def test_a_child_whose_stop_waited_out_a_restart_is_no_orphan(server):
    server.send(at(0, "run_started", parent_run_id="parent"), at(0, "run_stopped", run_id="parent"))
    server.wait(2)
    server.restart(after=100)
    server.send(at(5, "run_stopped", cause="aborted"))
    server.wait(60)
    assert server.verdicts("children") == []


def test_a_state_that_cannot_be_read_closes_its_run_and_no_other(server):
    server.send(at(0, "run_started"), at(0, "run_started", run_id="other"))
    with server.connection:
        server.store.set_states({"run": Packed(START, b"damage")})
    server.restart()
    server.wait(100)
    last = {change.run_id: change for change in server.changes() if change.check == "loop"}
    assert (last["run"].to, last["run"].evidence["run_closed"]) == ("expired", "state_unreadable")
    assert (last["other"].to, server.store.state("run")) == ("unreachable", None)


def test_a_policy_in_the_log_outlasts_an_unchanged_restart_and_a_replay_follows_it(server, tmp_path):
    def policy_of(run_id):
        server.send(at(0, "heartbeat", run_id=run_id))
        return server.changes()[-1].policy

    applied, restarted = parse_policy('name = "applied"'), parse_policy('name = "restarted"')
    assert policy_of("a") == HASTY_POLICY.id
    server.turn([Delivery([], server.now, order_of(applied))], server.now)
    server.restart()
    assert policy_of("b") == applied.id
    server.policy = restarted
    server.restart()
    assert policy_of("c") == restarted.id
    server.policy = None
    server.restart()
    assert policy_of("d") == restarted.id
    assert by_subject(Replay().run(read_log(tmp_path))) == by_subject(server.changes())
