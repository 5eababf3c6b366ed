"""Stores of earlier versions open whole. The answers are those that version 2's server gave for its store."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from runvitals.streams.storage import incidents, runs
from runvitals.streams.storage.history import tables_of_folder
from tests.server.scenes import event
from tests.storage.embedded import Embedded, stored_events

HERE = Path(__file__).parent
ANSWERS = json.loads(lzma.decompress((HERE / "store_v2_answers.json.xz").read_bytes()))
NOW = ANSWERS["runs"]["as_of"] + 2


@pytest.fixture
def folder(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite3")) as db:
        db.executescript(lzma.decompress((HERE / "store_v2.sql.xz").read_bytes()).decode())
    return tmp_path


@pytest.fixture
def server(folder):
    with closing(Embedded(folder, policy=None, now=NOW)) as embedded:
        yield embedded


def without_new_fields(now, then):
    if isinstance(then, list):
        return [without_new_fields(*pair) for pair in zip(now, then, strict=True)]
    return (
        {name: without_new_fields(now[name], then[name]) for name in then} if isinstance(then, dict) else now
    )


def test_it_lists_the_same_runs_and_has_the_same_menus(server):
    listed = [server.run(run_id) for run_id in server.listed()]
    assert without_new_fields(listed, ANSWERS["runs"]["runs"]) == ANSWERS["runs"]["runs"]
    for name, values in runs.commonest_values(server.store, 200).items():
        assert sorted(values, key=str) == sorted(ANSWERS["filters"][name], key=str)


def test_its_alarms_and_incidents_are_told_apart_as_new_ones_are(server):
    trends = server.trends()
    assert [(alarm.name, alarm.runs, alarm.of) for alarm in trends.alarms] == [
        (alarm["name"], alarm["runs"], alarm["of"]) for alarm in ANSWERS["trends"]["alarms"]
    ]
    assert {"triage", "billing"} & {row.name for row in trends.agents} == {"triage"}
    assert trends.loops.total.tokens == 990
    assert [(one["id"], one["state"], one["total_runs"]) for one in server.incidents()] == [
        ("tool:fetch", "critical", 24),
        ("chain:boss", "critical", 5),
        ("tool:fetch", "closed", 6),
    ]


def test_its_runs_go_on_under_its_policy(server):
    server.send(event("progress", "brief-7f3a", progress="moved"), event("run_started", "new"))
    assert "stuck_loop" not in [verdict["verdict"] for verdict in server.run("brief-7f3a")["verdicts"]]
    assert server.changes()[-1].policy.startswith("recorded@")


def test_commands_read_it_and_leave_it_as_it_is(folder):
    before = (folder / "store.sqlite3").read_bytes()
    with tables_of_folder(folder) as store:
        assert runs.count_runs(store) == ANSWERS["runs"]["counts"]
    assert len(stored_events(folder)) > 200
    assert (folder / "store.sqlite3").read_bytes() == before


def test_a_migration_that_is_cut_short_is_done_again(folder, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(incidents, "find_members_of_old_episodes", lambda store: 1 / 0)
        Embedded(folder)
    with closing(Embedded(folder, now=NOW)) as server:
        assert runs.count_runs(server.store) == ANSWERS["runs"]["counts"]


def test_a_cursor_stays_good_though_retention_had_taken_the_last_verdicts(folder):
    with closing(sqlite3.connect(folder / "store.sqlite3")) as db, db:
        (last,) = db.execute("SELECT max(position) FROM verdicts").fetchone()
        db.execute("DELETE FROM verdicts")
    with closing(Embedded(folder, now=NOW)) as server:
        server.send(event("run_started", "new"))
        assert next(server.store.all_verdicts()).offset == last


def test_it_can_give_its_disk_back(server):
    assert server.connection.execute("PRAGMA auto_vacuum").fetchone() == (2,)
