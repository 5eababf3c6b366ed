"""The files that hooks share, their locks, and work that goes on after a hook has ended."""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import msgspec

STATE_VERSION = 2
MAX_LOG_BYTES = 4 << 20
MAX_SESSIONS = 200
KEEP_S = 14 * 86400

_State = TypeVar("_State")


def folder_for(*names: str, create: bool = True) -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = os.path.join(state, "runvitals/hooks", *names)
    if create:
        os.makedirs(path, exist_ok=True)
    return path


def file_name(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


@contextmanager
def locked(path: str, wait: bool = True) -> Iterator[None]:
    """Without `wait`, it raises BlockingIOError if another process has the lock."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough, as a child may have the file too.


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def keep_error(error: BaseException) -> None:
    """Programs hide a hook's standard error, and work in the background has none."""
    with open(os.path.join(folder_for(), "last-error.txt"), "w") as file:
        print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), ascii(str(error) or error), file=file)


def in_background(work: Callable[[], None], wait_s: float = 0) -> None:
    done, held_until_done = os.pipe()
    if os.fork():
        os.close(held_until_done)
        if wait_s:
            import select

            select.select([done], [], [], wait_s)
        os.close(done)
        return
    try:
        # The agent waits for a hook's pipes to close, and may end its process group.
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        work()
    except Exception as error:
        keep_error(error)
    finally:
        os._exit(0)


class SessionFolder:
    """A session's state, its events, and the lock that parallel hooks take in turn."""

    def __init__(self, program: str, session_id: str) -> None:
        self._path = folder_for("sessions", f"{program}-{file_name(session_id)}", create=False)

    def lock(self) -> AbstractContextManager[None]:
        if not os.path.isdir(self._path):
            os.makedirs(self._path, exist_ok=True)
            _remove_old(os.path.dirname(self._path))
        return locked(f"{self._path}/lock")

    def load(self, kind: type[_State]) -> _State:
        """State that is damaged, or of a later version, is given up, and the guard counts afresh."""
        with suppress(FileNotFoundError, msgspec.DecodeError), open(f"{self._path}/state", "rb") as file:
            if 1 <= int.from_bytes(file.read(1)) <= STATE_VERSION:
                return msgspec.msgpack.decode(file.read(), type=kind)
        return kind()

    def save(self, state: object, lines: bytes) -> None:
        with open(f"{self._path}/state.new", "wb") as file:
            file.write(bytes([STATE_VERSION]) + msgspec.msgpack.encode(state))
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

    def note_reported(self, url: str) -> None:
        open(self.mark_of(url), "ab").close()

    def mark_of(self, url: str) -> str:
        """This file exists if the hook reports the session to that server."""
        return f"{self._path}/reported-to-{file_name(url.rstrip('/'))}"


def _remove_old(sessions: str) -> None:
    with suppress(OSError):  # Another hook may be doing the same.
        folders = sorted(
            (entry.stat().st_mtime, entry.path) for entry in os.scandir(sessions) if entry.is_dir()
        )
        for place, (changed_at, path) in enumerate(reversed(folders)):
            if place >= MAX_SESSIONS or changed_at < time.time() - KEEP_S:
                import shutil

                shutil.rmtree(path, ignore_errors=True)
