"""A folder for each session: its state, its events, and the lock that parallel hooks take in turn."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from runvitals.streams.hooks.state import SessionState

STATE_VERSION = 1
MAX_LOG_BYTES = 4 << 20
MAX_SESSIONS = 200
KEEP_S = 14 * 86400

_PREFIX = bytes([STATE_VERSION])


def state_folder() -> str:
    return os.path.join(
        os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "runvitals/hooks"
    )


def file_name(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


@contextmanager
def locked(path: str, wait: bool = True) -> Iterator[None]:
    """Without `wait`, it raises BlockingIOError if another process has the lock."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


class SessionFolder:
    def __init__(self, program: str, session_id: str) -> None:
        sessions = os.path.join(state_folder(), "sessions")
        self._path = os.path.join(sessions, f"{program}-{file_name(session_id)}")
        if not os.path.isdir(self._path):
            os.makedirs(self._path, exist_ok=True)
            _remove_old(sessions)
        self.lock = locked(f"{self._path}/lock")

    def load(self) -> SessionState:
        """State that is damaged, or of another version, is given up, and the guard counts afresh."""
        with suppress(FileNotFoundError, msgspec.DecodeError), open(f"{self._path}/state", "rb") as file:
            if file.read(1) == _PREFIX:
                return msgspec.msgpack.decode(file.read(), type=SessionState)
        return SessionState()

    def save(self, state: SessionState, lines: bytes) -> None:
        with open(f"{self._path}/state.new", "wb") as file:
            file.write(_PREFIX + msgspec.msgpack.encode(state))
        os.replace(f"{self._path}/state.new", f"{self._path}/state")
        log = f"{self._path}/events.ndjson"
        if size_of(log) > MAX_LOG_BYTES:
            os.replace(log, f"{self._path}/earlier.ndjson")
        if lines:
            with open(log, "ab") as file:
                file.write(lines)

    def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(f"{self._path}/state")


def _remove_old(sessions: str) -> None:
    with suppress(OSError):  # Another hook may be doing the same.
        folders = sorted(
            (entry.stat().st_mtime, entry.path) for entry in os.scandir(sessions) if entry.is_dir()
        )
        for place, (changed_at, path) in enumerate(reversed(folders)):
            if place >= MAX_SESSIONS or changed_at < time.time() - KEEP_S:
                import shutil

                shutil.rmtree(path, ignore_errors=True)
