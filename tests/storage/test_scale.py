"""Age and crowds. Work is counted in steps of SQLite's machine, so a busy computer changes nothing."""

from contextlib import closing, contextmanager

import pytest

from runvitals.streams.server.backends import stored_fold
from runvitals.streams.server.backends.writer import open_writer
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.storage import retention
from runvitals.streams.storage.incidents import matching_episodes
from runvitals.streams.storage.runs import RunFilter
from tests.server.scenes import capped, finished, looping, outage
from tests.storage.embedded import Embedded

pytestmark = pytest.mark.slow


@contextmanager
def counting_work(server):
    steps = []
    server.connection.set_progress_handler(lambda: steps.append(1), 10)
    yield steps
    server.connection.set_progress_handler(None, 0)


def age(server, runs):
    """Runs that the fold has since forgotten."""
    server.send(*(each for number in range(runs) for each in finished(f"{server.now}-{number}", agent="old")))
    server.restart(after=7200)
    server.wait(15)


def test_a_start_takes_no_more_work_for_ten_times_the_history(server):
    def work_of_a_start():
        with counting_work(server) as steps, open_writer(server.store, "log"):
            server.restart()
            server.send(*capped(f"new-{server.now}"))
        return len(steps)

    age(server, 50)
    small = work_of_a_start()
    age(server, 450)
    assert work_of_a_start() < 1.5 * small


def test_retention_gives_the_disk_back_a_batch_at_a_time(server, tmp_path, monkeypatch):
    def size():
        return (tmp_path / "store.sqlite3").stat().st_size

    monkeypatch.setattr(retention, "BATCH", 50)
    age(server, 960)
    cutoff = server.now + 1
    server.wait(2)
    server.send(*(each for number in range(40) for each in finished(str(number))))
    server.connection.execute("PRAGMA wal_checkpoint")
    before = size()
    assert server.forget_before(cutoff) <= 3 * 50
    assert (size() < before / 5, server.groups()) == (True, {"ended": 40})


async def test_a_rare_verdict_is_found_without_reading_the_rest(server):
    age(server, 300)
    server.send(*capped("capped"))
    age(server, 300)
    with open_writer(server.store, "log") as writer, counting_work(server) as steps:
        reader = Reader.at(writer.view, "start")
        found = await reader.read(100, {"bounded_stop", "missed"})
    assert [stored.change.run_id for stored, _ in found] == ["capped"]
    assert (len(steps) < 50, reader.cursor) == (True, Reader.at(writer.view, "now").cursor)


def test_a_search_among_outages_takes_work_in_step_with_their_number(tmp_path):
    def work_of_a_search(outages):
        with closing(Embedded(tmp_path / str(outages))) as server:
            server.send(*(each for number in range(outages) for each in outage(f"tool{number}", runs=5)))
            server.wait(2)
            with counting_work(server) as steps:
                assert len(matching_episodes(server.store, RunFilter(words=("tool7-",)))) == 1
        return len(steps)

    assert work_of_a_search(100) < 12 * work_of_a_search(10)


def test_events_are_taken_while_runs_are_loaded_and_their_timers_fired_a_part_at_a_time(server, monkeypatch):
    for number in range(100):
        server.send(*looping(str(number))[:4])
        server.now += 0.5
    monkeypatch.setattr(stored_fold, "RUNS_A_TURN", 8)
    with counting_work(server) as steps:
        server.restart(after=2000)
    assert len(steps) < 30
    server.send(*looping("99")[1:])
    assert server.store.saved_run("99").task.steps == 7
    server.wait(40)
    assert 0 < server.verdicts("loop").count("unreachable") < 50
    server.wait(400)
    assert len(server.listed(("verdict", "unreachable"))) == 99
