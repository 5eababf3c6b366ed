"""Prints a server's warnings and their ends. A storm, or a terminal that blocks, never holds it up."""

import queue
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from runvitals.amounts import counted
from runvitals.streams.log.alarms import OpenAlarms
from runvitals.streams.terminal import print_change, stdout
from runvitals.verdicts import VerdictChange

MAX_WAITING = 200


class AlarmPrinter:
    def __init__(self) -> None:
        self._waiting: queue.Queue[VerdictChange] = queue.Queue(MAX_WAITING)
        self._skipped = 0

    async def follow(self, changes: AsyncIterator[VerdictChange]) -> None:
        threading.Thread(target=self._print, name="printer", daemon=True).start()
        alarms = OpenAlarms()
        async for change in changes:
            if not alarms.follow(change):
                continue
            try:
                self._waiting.put_nowait(change)
            except queue.Full:
                self._skipped += 1

    def _print(self) -> None:
        reported = 0
        with suppress(OSError):
            while True:
                print_change(self._waiting.get())
                if self._waiting.empty() and (skipped := self._skipped - reported):
                    stdout.print(f"and {counted(skipped, 'more change')}, too fast to print; see the page")
                    reported += skipped
