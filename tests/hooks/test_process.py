"""The hook as a process: it never gets in the agent's way, and what it keeps is bounded."""

import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from runvitals.streams.importing.hooks import storage
from runvitals.streams.importing.hooks.handling import MAX_THREADS
from runvitals.wire import decode_event
from tests.hooks.hooked import GUARD, batch
from tests.support.local_http import Ingest, closed_port
from tests.support.processes import PATIENCE_S, command_line, eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "payload", "complaint"),
    [
        (["claude-code"], b"", "not a hook's JSON"),
        (["claude-code"], b"[" * 100_000, "not a hook's JSON"),
        (["claude-code"], b" " * (33 << 20), "over the limit"),
        (["claude-code"], {"hook_event_name": "Stop"}, "session_id"),
        (["claude-code", "--nudeg"], batch(1), "--nudeg"),
        (["claude-code", "--stop-after", "soon"], batch(1), "number of steps"),
        (["claude-code", "--policy", "absent.toml"], batch(1), "absent.toml"),
        (["cursor"], batch(1), "one of claude-code, codex, gemini"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_is_wrong_it_says_so_and_exits_0(hooked, arguments, payload, complaint):
    hook = hooked(*arguments)

    status, answer, errors = hook.run(payload)

    assert (status, answer) == (0, "")
    assert complaint in errors
    assert complaint in (hook.folder / "last-error.txt").read_text()


def test_the_hook_is_also_reached_through_the_other_commands_entry(hooked):
    done = subprocess.run(command_line("hook", "codex", "--nudeg"), input=b"{}", capture_output=True)

    assert (done.returncode, done.stdout) == (0, b"")
    assert done.stderr.startswith(b"runvitals hook: ")


def test_it_gives_up_on_input_that_never_ends(hooked):
    with hooked("codex").start(time_limit_s=0.5) as process:
        assert process.wait() == 0
        assert b"gave up" in process.stderr.read()


def test_a_hook_imports_nothing_slow(hooked):
    _, _, timings = hooked("claude-code", *GUARD).run(batch(1), "-X", "importtime")

    imported = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "runvitals.tables.fold" in imported
    assert imported.isdisjoint(
        {"click", "rich", "ssl", "logging", "asyncio", "argparse", "difflib", "tomllib"}
    )


def test_later_hooks_hand_over_to_a_standby_and_do_without_one_that_has_died(hooked, monkeypatch):
    folder = tempfile.TemporaryDirectory()  # The path of a socket must be short.
    monkeypatch.setenv("XDG_STATE_HOME", folder.name)
    hook, other = hooked("claude-code", "--nudge"), hooked("claude-code")
    hook.folder, hook.standby_s = Path(folder.name, "runvitals/hooks"), PATIENCE_S

    def standbys():
        return [path for path in hook.folder.glob("standby/*") if path.is_socket()]

    with folder:
        hook.run(batch(0))
        [address] = eventually(standbys)
        with socket.socket(socket.AF_UNIX) as connection:
            eventually(lambda: connection.connect_ex(str(address)) == 0)
            standby, *_ = struct.unpack(
                "3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
        try:
            assert "tables.fold" not in hook.run(batch(1), "-X", "importtime")[2]
            assert "tables.fold" in other.run(batch(2), "-X", "importtime")[2]
            assert "repeating" in hook.run(batch(3))[1]
            assert "not a hook's JSON" in hook.run(b"{")[2]
        finally:
            os.kill(standby, signal.SIGKILL)

        hook.standby_s = 0.1
        assert hook.run(batch(4)) == (0, "", "")
        assert len(hook.history.of("action")) == 5
        eventually(lambda: not list(hook.folder.glob("standby/*")))  # Its successor has waited in vain.


def test_its_files_are_its_owners_alone(hooked):
    with closed_port() as nowhere:
        hook = hooked("claude-code", "--url", f"http://{nowhere}")
        hook.run(batch(1))
        eventually((hook.folder / "last-error.txt").exists)

    modes = {path.name: path.stat().st_mode & 0o077 for path in [hook.folder, *hook.folder.rglob("*")]}
    assert {"state", "events.ndjson", "spool"} <= modes.keys()
    assert set(modes.values()) == {0}


def test_a_policy_that_is_not_utf_8_is_refused(hooked, tmp_path):
    (tmp_path / "policy.toml").write_text('[task."caf\u00e9"]\nbudget_tokens = 5', encoding="cp1252")

    assert "UTF-8" in hooked("claude-code", "--policy", tmp_path / "policy.toml").run(batch(1))[2]


def test_parallel_hooks_lose_no_step_and_nudge_once(hooked):
    hook = hooked("claude-code", "--nudge")
    hook.feed(batch(0))
    processes = [hook.start() for _ in range(4)]

    for number, process in enumerate(processes, start=1):
        process.stdin.write(json.dumps(batch(number)).encode())
    for process in processes:
        process.stdin.close()
    answers = []
    for process in processes:
        with process:
            answers.append(process.stdout.read())

    assert [action.batch for action in hook.history.of("action")] == [1, 2, 3, 4, 5]
    assert ["hookSpecificOutput" in json.loads(answer) for answer in answers if answer] == [True]


def test_odd_names_make_valid_events_and_stay_in_the_folder(hooked):
    hook = hooked("claude-code")
    odd = "../../\ud83d" + "x" * 500
    call = {"tool_name": odd, "tool_input": odd, "tool_use_id": odd, "tool_response": odd}

    hook.feed(batch(1, session_id=odd, agent_id=odd, agent_type=odd, prompt_id=odd, tool_calls=[call]))

    assert len(hook.history.of("action")) == 1
    assert len(list((hook.folder / "sessions").iterdir())) == 1


@pytest.mark.parametrize("spoil", [lambda state: state[:40], lambda state: b"\x03" + state[1:]])
def test_state_that_is_damaged_or_newer_is_begun_afresh(hooked, spoil):
    hook = hooked("claude-code", "--nudge")
    hook.feed(*map(batch, range(3)))
    (state,) = hook.folder.rglob("state")
    state.write_bytes(spoil(state.read_bytes()))

    assert [len(hook.feed(batch(number))) for number in range(3, 7)] == [0, 0, 0, 1]


def test_a_long_session_stays_bounded(hooked, monkeypatch):
    monkeypatch.setattr(storage, "MAX_LOG_BYTES", 5000)
    hook, sizes = hooked("claude-code"), []

    for number in range(4 * MAX_THREADS):
        hook.feed(batch(number, agent_id=f"agent-{number:04}"))
        sizes.append(sum(path.stat().st_size for path in hook.folder.rglob("*") if path.is_file()))

    assert max(sizes[2 * MAX_THREADS :]) < sizes[MAX_THREADS] + 6000


def test_a_new_session_removes_the_old_and_the_surplus(hooked, monkeypatch):
    hook = hooked("claude-code")

    def begin(session, days_ago=0):
        hook.feed(batch(1, session_id=session))
        folder = hook.folder / "sessions" / f"claude-code-{storage.file_name(session)}"
        os.utime(folder, (time.time() - days_ago * 86400,) * 2)
        return {event.run_id for event in hook.history.events}

    begin("old", days_ago=15)
    assert begin("recent", days_ago=13) == {"recent"}
    assert begin("today") == {"recent", "today"}
    monkeypatch.setattr(storage, "MAX_SESSIONS", 2)
    assert begin("now") == {"today", "now"}


def test_a_stalled_server_holds_up_no_hook_and_gets_every_event_in_order(hooked, monkeypatch):
    monkeypatch.setenv("RUNVITALS_TOKEN", "secret")
    with Ingest() as server:
        hook = hooked("claude-code", "--url", server.url)
        server.gate.clear()

        assert [hook.run(batch(number)) for number in range(3)] == [(0, "", "")] * 3
        assert server.events == []
        server.gate.set()

        eventually(lambda: len(server.events) >= len(hook.history.events))
    assert [event["id"] for event in server.events] == [event.id for event in hook.history.events]
    assert server.requests[0][1]["Authorization"] == "Bearer secret"


def test_what_a_server_missed_goes_with_a_later_session(hooked):
    with Ingest() as server:
        hook = hooked("claude-code", "--url", server.url)
        server.refusal = lambda request: (503, b"")
        hook.run(batch(1, session_id="first"))
        eventually(lambda: any("503" in path.read_text() for path in hook.folder.glob("last-error.txt")))
        server.refusal = lambda request: None

        hook.run(batch(1, session_id="second"))

        eventually(lambda: server.types("second"))
    assert server.types("first") == server.types("second") == ["run_started", "user_input", "action"]


def test_a_full_spool_keeps_starts_and_stops_and_counts_the_rest(hooked, monkeypatch):
    monkeypatch.setattr(storage, "MAX_WAITING_BYTES", 4000)
    hook = hooked("claude-code", "--url", "http://127.0.0.1:8787")  # Only queued: `feed` starts no sender.

    hook.feed(batch(0, session_id="ended"), {"session_id": "ended", "hook_event_name": "Stop"})
    hook.feed(*map(batch, range(100)))

    (waiting,) = hook.folder.rglob("*.waiting")
    kept = [decode_event(line) for line in waiting.read_bytes().splitlines()]
    assert waiting.stat().st_size < 4500
    assert [type(event).__name__ for event in kept if event.run_id == "ended"] == [
        "RunStarted",
        "RunStopped",
        "Gap",
    ]
    assert sum(getattr(event, "lost", 1) for event in kept) == len(hook.history.events)
