"""The files that hooks share: each session's state and events, and the events on their way to a server."""

import fcntl
import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import msgspec

from runvitals.events import ORDER_LAPSES_S, Gap, Order
from runvitals.streams.importing.hooks.running import keep_complaint, state_folder

STATE_VERSION = 2
MAX_LOG_BYTES = 4 << 20
MAX_SESSIONS = 200
KEEP_S = 14 * 86400
MAX_WAITING_BYTES = 2 << 20

_STARTS_AND_STOPS = ("run_started", "run_stopped", "lease", "lease_released")
_State = TypeVar("_State")


def folder_for(*names: str, create: bool = True) -> str:
    path = os.path.join(state_folder(), *names)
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


def _size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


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
        keep_complaint(f"{str(error)!a}\n".encode())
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
        if _size_of(log) > MAX_LOG_BYTES:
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


class EventSpool:
    """One for each server, shared by all sessions, so that any hook sends what an ended session left."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._path = os.path.join(folder_for("spool"), file_name(url))
        self._waiting, self._sending = f"{self._path}.waiting", f"{self._path}.sending"

    def add(self, lines: bytes) -> None:
        with locked(f"{self._path}.lock"), open(self._waiting, "a+b") as file:
            if file.tell() > MAX_WAITING_BYTES:
                file.seek(0)
                lines = _thinned(file.read()) + lines
                file.truncate(0)
            file.write(lines)

    def send_in_background(self, wait_s: float) -> None:
        """A process that nobody waits for sends them, so the agent never stalls."""
        if self._has_events():
            in_background(lambda: self.send(takes_turn=wait_s > 0), wait_s)

    def send(self, takes_turn: bool = False) -> None:
        """Unless it `takes_turn`, it yields to a sender under way, which looks again when it is done."""
        with suppress(BlockingIOError):
            while self._has_events():
                with locked(f"{self._path}.sender", wait=takes_turn):
                    self._send_oldest()

    def _has_events(self) -> bool:
        return bool(_size_of(self._waiting) or _size_of(self._sending))

    def _send_oldest(self) -> None:
        from runvitals.client.delivery.http import Endpoint, HttpTransport
        from runvitals.client.delivery.transport import Line

        transport = HttpTransport(Endpoint.parse(self._url, os.environ.get("RUNVITALS_TOKEN")), _keep_order)
        with locked(f"{self._path}.lock"):
            if not self._has_events():
                return
            if not _size_of(self._sending):
                os.replace(self._waiting, self._sending)
        with open(self._sending, "rb") as file:
            transport.send([Line("", line) for line in file.read().splitlines()])
        transport.close()
        os.remove(self._sending)


def take_orders(run_id: str) -> list[Order]:
    """Those that came in a server's answers. It repeats one until it hears that it was carried out."""
    orders = []
    with suppress(FileNotFoundError):
        for entry in os.scandir(folder_for("orders", create=False)):
            if entry.name.startswith(file_name(run_id)) and "." not in entry.name:
                with open(entry, "rb") as file:
                    orders.append(msgspec.json.decode(file.read(), type=Order))
                os.remove(entry)
            elif entry.stat().st_mtime < time.time() - ORDER_LAPSES_S:
                os.remove(entry)
    return sorted(orders, key=lambda order: order.ts)


def _keep_order(order: Order) -> None:
    path = os.path.join(folder_for("orders"), file_name(order.run_id) + file_name(order.order_id))
    with open(f"{path}.new", "wb") as file:
        file.write(msgspec.json.encode(order))
    os.replace(f"{path}.new", path)


def _thinned(backlog: bytes) -> bytes:
    """Each run's latest starts, waits and stops, and a `gap` for the rest."""
    lost: Counter[str] = Counter()
    first_at: dict[str, float] = {}
    kept: list[bytes] = []
    room = MAX_WAITING_BYTES // 4
    for line in reversed(backlog.splitlines(keepends=True)):
        with suppress(msgspec.DecodeError):  # A hook may have been killed in the middle of a line.
            event = msgspec.json.decode(line)
            if event["type"] in _STARTS_AND_STOPS and (room := room - len(line)) > 0:
                kept.append(line)
            elif room > 0 or event["run_id"] in first_at:
                lost[event["run_id"]] += event.get("lost", 1)
            else:
                continue
            first_at[event["run_id"]] = event["ts"]
    gaps = (Gap(run_id=run_id, ts=first_at[run_id], lost=count) for run_id, count in lost.items())
    return b"".join(reversed(kept)) + msgspec.json.Encoder().encode_lines(gaps)
