"""What only the embedded server does: keep the history itself."""

import http.client
import json
import resource
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from tests.server import scenes
from tests.server.scenes import QUICK_POLICY, event, finished, looping
from tests.storage.embedded import stored_events
from tests.support.processes import eventually, run_command
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_every_acknowledged_event_survives_kill_9(tmp_path):
    acknowledged = []

    def send_until_it_dies(run_id):
        with suppress(OSError, http.client.HTTPException):
            for number in count():
                server.send(event("heartbeat", run_id, id=f"{run_id}{number}"))
                acknowledged.append(f"{run_id}{number}")

    with Server(tmp_path) as server, ThreadPoolExecutor(4) as senders:
        server.send(*looping("half")[:3], *looping("muted", agent="kept"))
        server.post("/v1/mutes", by="ana", runs=["muted"], for_s=600)
        cursor = server.get("/v1/verdicts", after="now")["next"]
        sending = senders.map(send_until_it_dies, "abcd")
        eventually(lambda: len(acknowledged) > 100)
        server.kill()
        list(sending)
        assert set(acknowledged) <= {stored.id for stored in stored_events(server.data)}

        server.start()
        server.send(*looping("half")[3:])
        resumed = server.get("/v1/verdicts", after=cursor)["verdicts"]
        assert [(c["seq"], c["to"]) for c in resumed if c["run_id"] == "half"] == [(3, "stuck_loop")]
        assert server.get("/v1/run", id="muted")["group"] == "muted"
        assert 'runvitals_last_run_started_timestamp_seconds{agent="kept"}' in server.metrics()


def test_its_verdicts_equal_replay_of_its_export(tmp_path):
    with Server(tmp_path, policy=QUICK_POLICY) as server:
        server.send(*scenes.researcher(), *scenes.double_charge(), *scenes.awaiting_approval())
        server.send(event("run_started", "late", deadline_at=time.time() + 0.1))
        server.wait_for_verdict("late", "deadline_exceeded")
        server.post("/v1/resolutions", by="ana", filter={})
        exported = run_command("export", "--data", server.data)
        replayed = run_command(
            "replay", "-", "--json", "--policy", tmp_path / "policy.toml", stdin=exported.stdout
        )
        assert replayed.returncode == 0, exported.stderr + replayed.stderr
        assert sorted(replayed.stdout.splitlines()) == sorted(
            json.dumps(change, separators=(",", ":")) for change in server.verdicts()
        )


def test_retention_deletes_history_and_keeps_what_still_needs_a_person(tmp_path):
    with Server(tmp_path, "--retention-days", 1 / 86400) as server:
        server.send(*finished("over"), *looping("open"))
        eventually(lambda: not server.verdicts("over"))
        assert stored_events(server.data) == []
        assert server.request("GET", "/v1/run?id=over").status == 404
        server.kill()
        server.start()
        (run,) = server.get("/v1/runs")["runs"]
        assert (run["run_id"], run["verdicts"][0]["verdict"]) == ("open", "stuck_loop")
        server.send(event("progress", "open", progress="moved"))
        assert server.get("/v1/run", id="open")["group"] == "running"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
def test_a_full_disk_is_refused_and_shown_until_there_is_room(tmp_path):
    with Server(tmp_path) as server:
        _, ceiling = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, ceiling))
        refused = server.request("POST", "/v1/events", json.dumps(looping("run")))
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert server.request("GET", "/readyz").status == 503
        assert server.get("/v1/status")["problems"][0]["code"] == "store_failing"

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (ceiling, ceiling))
        eventually(lambda: server.request("GET", "/readyz").status == 200)
        server.send(*looping("run"))
        assert [change["seq"] for change in server.verdicts("run")] == [1, 2, 3]


def test_a_version_1_store_opens_whole(tmp_path):
    server = Server(tmp_path, "--retention-days", 36_500)
    server.data.mkdir()
    with closing(sqlite3.connect(server.data / "store.sqlite3")) as store:
        store.executescript(Path(__file__).with_name("store_v1.sql").read_text())
    with server:
        run = server.get("/v1/run", id="sample")
        assert (run["agent"], run["total_steps"], run["mute"]["by"]) == ("researcher", 4, "ana")
        server.send(event("progress", "sample", progress="moved") | {"ts": 1_700_000_010})
        assert [change["to"] for change in server.verdicts()] == [
            "working",
            "uncertain",
            "stuck_loop",
            "working",
        ]


def test_tools_later_labels_and_the_end_of_a_mute_outlast_a_restart(tmp_path):
    with Server(tmp_path) as server:
        server.send(
            *scenes.healthy("run"), *looping("run"), event("run_started", "run", labels={"late": "yes"})
        )
        server.post("/v1/mutes", by="ana", runs=["run"], for_s=600)
        server.post("/v1/mutes", by="ana", matching={"agent": "crawler"}, for_s=600)
        server.post("/v1/resolutions", by="ana", runs=["run"])
        server.kill()
        server.start()
        eventually(lambda: server.get("/v1/runs", tool="read", label="late=yes", had="stuck_loop")["runs"])
        assert [mute["covers"] for mute in server.get("/v1/mutes")["mutes"]] == [{"agent": "crawler"}]


def test_a_forgotten_run_is_still_shown_by_its_own_state_and_policy(tmp_path):
    with Server(tmp_path, policy=f"{QUICK_POLICY}cleanup_margin_s = 77\nretain_s = 0.2\n") as server:
        server.send(*looping("run", deadline_at=4e9))
        server.wait_for_verdict("run", "expired")
    with Server(tmp_path) as server:
        run = server.get("/v1/run", id="run")
        assert (run["is_exact"], run["budget"]["margin_s"], run["loop"]["laps"]) == (True, 77, 4)


def test_an_imported_session_counts_once_though_the_fold_has_forgotten_it(tmp_path):
    session = [each | {"id": f"#file.{number}"} for number, each in enumerate(looping("run"), 1)]
    with Server(tmp_path, policy=f"{QUICK_POLICY}retain_s = 0.2\n") as server:
        server.send(*session)
        server.wait_for_verdict("run", "expired")
        server.send(*session)
        assert len(stored_events(server.data)) == len(session)
        assert server.get("/v1/trends")["loops"]["total"]["loops"] == 1
