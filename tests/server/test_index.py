from msgspec.structs import replace

from runvitals.streams.records import Arrival
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.streams.server.view import index, starts
from runvitals.tables.engine import Engine
from runvitals.wire import event_from_fields
from tests.server.scenes import double_charge, event, finished, healthy, looping


class Listed:
    """An index, fed by the real fold."""

    def __init__(self):
        self.index, self.table = index.RunIndex(), Engine(incidents=False)

    def send(self, *events):
        for each in events:
            self.show(self.table.feed(event_from_fields(each), each["ts"]))

    def show(self, changes):
        self.index.apply(StoredVerdict(change.seq, change.seq, 0, 0, 0, change) for change in changes)

    def groups(self):
        return {group: count for group, count in self.index.counts().items() if count}


def test_only_ended_runs_make_room_and_the_oldest_go_first(monkeypatch):
    monkeypatch.setattr(index, "MAX_ENDED_RUNS", 2)
    listed = Listed()
    listed.send(*looping("open"), *(each for name in "abc" for each in finished(name, agent=name)))
    assert set(listed.index.runs) == {"open", "b", "c"}
    assert dict(listed.index.commonest("agent", 9)) == {"b": 1, "c": 1}


def test_a_run_that_begins_afresh_is_running_again():
    listed = Listed()
    listed.send(*finished("job"))
    assert listed.groups() == {"ended": 1}
    listed.send(*healthy("job"))
    assert listed.groups() == {"running": 1}


def test_a_forgotten_run_needs_nobody_and_its_id_may_return():
    listed = Listed()
    listed.send(*looping("job"))
    listed.show(listed.table.advance(event("heartbeat", "job", ago=-8 * 86400)["ts"]))
    assert listed.groups() == {"ended": 1}
    listed.send(*healthy("job"))
    assert [one.verdict for one in listed.index.runs["job"].standing] == ["uncertain", "working"]


def test_agents_past_the_limit_share_one_series(monkeypatch):
    monkeypatch.setattr(starts, "MAX_AGENTS", 2)
    counted = starts.Starts()
    counted.add(Arrival(event_from_fields(event("run_started", "r", agent=name)), 4e9) for name in "abcda")
    assert counted.counts == {"a": 2, "b": 1, "other": 2}


def test_healthy_runs_push_out_none_that_had_an_alarm(monkeypatch):
    monkeypatch.setattr(index, "MAX_ENDED_RUNS", 1)
    listed = Listed()
    listed.send(*looping("looped"), event("progress", "looped", progress="moved"), *finished("looped"))
    listed.send(*finished("a"), *finished("b"))
    assert set(listed.index.runs) == {"looped", "b"}


def test_a_run_that_was_closed_has_no_alarm_left():
    listed = Listed()
    listed.send(*double_charge("job"), *looping("job"))
    last = listed.index.runs["job"].alarms[-1]
    listed.show([replace(last, to="expired", severity="info", evidence={"run_closed": "its fold failed"})])
    assert listed.groups() == {"ended": 1}
