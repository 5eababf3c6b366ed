"""A real server on a large store, in a process that the system ends if it takes too much memory or CPU."""

import gzip
import shutil
import time
from contextlib import closing

import pytest

from tests.server.scenes import action, finished, healthy, looping, outage
from tests.storage.embedded import Embedded
from tests.support.caps import cpu_s, within_cpu_s
from tests.support.notifying import TO_HOOK
from tests.support.processes import eventually
from tests.support.receivers import Mock
from tests.support.server import Server

pytestmark = pytest.mark.slow

RUNS, OUTAGES = 30_000, 2000
CAPS = ["prlimit", f"--data={400 * 2**20}", "--cpu=90"]


def fill(data, runs, outages=0):
    """Runs that ended a day ago, and then the outages, each of five runs."""
    with closing(Embedded(data, now=time.time() - 86_400)) as store:
        for first in range(0, runs, 1000):
            store.send(*(each for number in range(first, first + 1000) for each in finished(f"run-{number}")))
            store.restart(after=1)
        store.restart(after=7200)
        while store.store.db.execute("SELECT 1 FROM states").fetchone():
            store.wait(5)
        store.restart(after=time.time() - store.now - 10)
        store.send(*(each for number in range(outages) for each in outage(f"tool{number}", runs=5)))
        store.send(
            *healthy("locked-out"), action("locked-out", "pay", 1, None, error_class="permission_lost")
        )
        store.wait(5)


@pytest.fixture(scope="module")
def old_store(tmp_path_factory):
    fill(data := tmp_path_factory.mktemp("old"), RUNS)
    return data


def capped_server(folder, data, *arguments):
    shutil.copytree(data, folder / "data")
    return Server(folder, *arguments, under=CAPS)


def test_it_starts_about_as_cheaply_as_on_an_empty_store(tmp_path, old_store):
    def cpu_s_to_take_an_event(server):
        with server:
            server.send(*healthy("new"))
            return cpu_s(server.process.pid)

    when_empty = cpu_s_to_take_an_event(Server(tmp_path / "empty"))
    assert cpu_s_to_take_an_event(capped_server(tmp_path, old_store)) < 1.5 * when_empty + 0.5


def test_a_rare_verdict_and_the_first_notice_wait_for_no_history(tmp_path, old_store):
    with Mock() as hook:
        (tmp_path / "routes.toml").write_text(f"{hook.as_webhook()}{TO_HOOK}")
        with capped_server(tmp_path, old_store, "--routes", tmp_path / "routes.toml") as server:
            with within_cpu_s(1.5, server.process.pid):
                server.send(*looping("new"))
                eventually(lambda: ("new", "firing", "stuck_loop") in hook.news())
            with within_cpu_s(0.3, server.process.pid):
                assert [change["run_id"] for change in server.verdicts(to="blocked")] == ["locked-out"]


def test_retention_gives_the_disk_back_while_events_are_taken(tmp_path, old_store):
    with capped_server(tmp_path, old_store, "--retention-days", 2 / 86_400) as server:
        file = server.data / "store.sqlite3"
        before = file.stat().st_size
        eventually(lambda: server.send(*healthy("new")) or file.stat().st_size < before / 10)


def test_a_search_among_thousands_of_outages(tmp_path):
    fill(tmp_path / "data", 0, OUTAGES)
    with Server(tmp_path, under=CAPS) as server:
        assert server.get("/v1/incidents", limit=1)["total"] == OUTAGES
        with within_cpu_s(1, server.process.pid):
            found = server.get("/v1/runs", q="tool1234-", incidents=1)
    assert (found["total"], [one["group"] for one in found["incidents"]]) == (5, ["tool1234"])


def test_30_million_empty_resources_are_refused_at_once(tmp_path):
    body = gzip.compress(b"\n\0" * 30_000_000, 1)
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    with Server(tmp_path, under=CAPS) as server, within_cpu_s(1, server.process.pid):
        assert server.request("POST", "/v1/traces", body, headers).status == 413
