"""Verdict changes from `runvitals serve`, which has dropped the repeats already."""

import time

from runvitals.client.containment import log
from runvitals.client.delivery.http import HttpTransport, ServerAway
from runvitals.client.destination import Endpoint
from runvitals.verdicts import VerdictChange

POLL_INTERVAL_S = 0.2


class HttpFeed:
    def __init__(self, endpoint: Endpoint, from_start: bool, cursor: str | None, incidents: bool) -> None:
        self._server = HttpTransport(endpoint)
        self._away = False
        self._incidents = incidents
        start = cursor or ("start" if from_start else "now")
        first = self._server.verdicts_after(start)  # It proves the address, the token and the cursor.
        self.cursor = first.next if start == "now" else start

    def poll(self, timeout_s: float) -> list[VerdictChange]:
        try:
            page = self._server.verdicts_after(self.cursor, self._incidents)
        except ServerAway as error:
            if not self._away:
                log.warning("runvitals: cannot read verdicts, and will keep trying: %s", error)
            self._away = True
        else:
            self._away, self.cursor = False, page.next
            if page.verdicts:
                return page.changes()
        time.sleep(min(timeout_s, POLL_INTERVAL_S))
        return []

    def close(self) -> None:
        self._server.close()
