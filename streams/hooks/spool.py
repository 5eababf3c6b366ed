"""Events on their way to a server. A process that nobody waits for sends them, so the agent never stalls."""

import os
from collections import Counter
from contextlib import suppress

import msgspec

from runvitals.events import Gap
from runvitals.streams.hooks.storage import file_name, folder_for, in_background, locked, size_of

MAX_WAITING_BYTES = 2 << 20
_STARTS_AND_STOPS = ("run_started", "run_stopped", "lease", "lease_released")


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
        if self._has_events():
            in_background(lambda: self.send(takes_turn=wait_s > 0), wait_s)

    def send(self, takes_turn: bool = False) -> None:
        """Unless it `takes_turn`, it yields to a sender under way, which looks again when it is done."""
        with suppress(BlockingIOError):
            while self._has_events():
                with locked(f"{self._path}.sender", wait=takes_turn):
                    self._send_oldest()

    def _has_events(self) -> bool:
        return bool(size_of(self._waiting) or size_of(self._sending))

    def _send_oldest(self) -> None:
        from runvitals.client.delivery.http import HttpTransport
        from runvitals.client.delivery.transport import Line
        from runvitals.client.destination import Endpoint

        transport = HttpTransport(Endpoint.parse(self._url, os.environ.get("RUNVITALS_TOKEN")))
        with locked(f"{self._path}.lock"):
            if not self._has_events():
                return
            if not size_of(self._sending):
                os.replace(self._waiting, self._sending)
        with open(self._sending, "rb") as file:
            transport.send([Line("", line) for line in file.read().splitlines()])
        transport.close()
        os.remove(self._sending)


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
