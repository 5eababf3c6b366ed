import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify import dispatch
from runvitals.streams.notify.outbox import Outbox
from tests.support.notifying import TO_HOOK, Desk, notifying, progressing, until
from tests.support.receivers import Mock
from tests.support.timeline import START


@pytest.fixture
def path(tmp_path):
    """Version 1, with a run in a loop of which `hook` has yet to hear."""
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite3")) as db:
        db.executescript((Path(__file__).parent / "outbox_v1.sql").read_text())
    return tmp_path / "outbox.sqlite3"


async def test_version_1_opens_with_its_place_its_queue_and_its_alerts(path):
    with Mock() as hook:
        async with notifying(path.parent, hook.as_webhook() + TO_HOOK) as live:
            assert live.notifier.positions() == {"runvitals.alerts/0": 3}
            await live.send(progressing("run"))
            await live.drained()
    assert [(notice["closes"] or notice["change"])["to"] for notice in hook.notices()] == ["stuck_loop"] * 2


async def test_trouble_that_version_1_held_is_told_once_nothing_holds_it(path, monkeypatch):
    monkeypatch.setattr(dispatch, "BACKLOG_SETTLING_S", 0)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM notices")
        held = "json_object('told', NULL, 'held', CAST(standing AS TEXT) -> 'told')"
        db.execute(f"UPDATE standings SET standing = {held}, firing = 0, held = 1, changed_at = unixepoch()")
    with Mock() as hook:
        async with notifying(path.parent, hook.as_webhook() + TO_HOOK):
            assert await until(hook.news) == [("run", "firing", "stuck_loop")]


async def test_a_receiver_that_left_the_routes_is_forgotten_aloud(path, caplog):
    with Mock() as hook:
        async with notifying(path.parent, hook.as_webhook("new") + '[[route]]\nto = "new"') as live:
            await live.send(progressing("run"))
            assert live.metric("pending", "new") == 0
    assert caplog.messages == ["hook: no longer in the routes, so what waited for it (1) is dropped"]


def test_a_second_notifier_is_kept_out(path):
    with closing(Outbox(path, 0).db), pytest.raises(RunvitalsError, match="another notifier is using it"):
        Outbox(path, 0)


def test_a_newer_format_is_refused(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(RunvitalsError, match="version 99, newer"):
        Outbox(path, 0)


def test_a_file_that_is_no_outbox_is_named(path):
    path.write_text("some other file, long enough to have a header")
    with pytest.raises(RunvitalsError, match=r"outbox\.sqlite3: file is not a database"):
        Outbox(path, 0)


def test_version_2_opens_with_its_queue_its_outage_and_its_ended_mute(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite3")) as db:
        db.executescript((Path(__file__).parent / "outbox_v2.sql").read_text())
    desk = Desk(tmp_path).at(100)
    assert desk.outbox.positions() == {"runvitals.alerts/0": 3}
    assert desk.told() == [("once", "repeated_effect")]
    desk.put(Mute(check="chain", group="job", until=START + 5000))
    desk.incident("circling", check="chain", group="job")
    desk.incident("cleared")
    assert desk.at(200).told() == [("firing", "circling"), ("recovered", "outage"), ("firing", "stuck_loop")]


def test_the_outbox_and_its_side_files_are_their_owners_alone(path):
    path.chmod(0o644)
    with closing(Outbox(path, 0).db):
        modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"outbox.sqlite3": 0o600, "outbox.sqlite3-wal": 0o600}
