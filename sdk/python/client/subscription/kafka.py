"""Verdict changes from the alerts topic, and incidents from theirs."""

import re

from runvitals.client.delivery.kafka import PrivateLoop
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.alerts import open_alerts
from runvitals.kafka.reader import Offsets, TopicReader
from runvitals.verdicts import VerdictChange

_CURSOR = re.compile(r"kafka1(\.[0-9]{1,18})+|kafka2(\.[0-9]{1,18})+_(\.[0-9]{1,18})*")


class KafkaFeed:
    """A cursor is its format's name, and then each partition's next offset.

    With incidents it is `kafka2`, and their offsets follow a `_`: none while that topic is missing.
    """

    def __init__(
        self, settings: KafkaSettings, from_start: bool, cursor: str | None, incidents: bool
    ) -> None:
        if cursor and not _CURSOR.fullmatch(cursor):
            raise RunvitalsError("the cursor is not one that a subscriber to Kafka gave")
        alerts, has_incidents, of_incidents = (cursor or "").partition("_")
        self._has_incidents = incidents
        opening = open_alerts(
            settings,
            from_start=from_start,
            resume=_offsets(alerts),
            incidents=incidents,
            resume_incidents=_offsets(of_incidents) if has_incidents else None,
        )
        self._loop = PrivateLoop()
        try:
            self._alerts = self._loop.enter(opening)
        except BaseException:
            self._loop.close()
            raise

    @property
    def cursor(self) -> str:
        alerts = _positions(self._alerts.topic)
        return (
            f"kafka2{alerts}_{_positions(self._alerts.incidents)}"
            if self._has_incidents
            else f"kafka1{alerts}"
        )

    def poll(self, timeout_s: float) -> list[VerdictChange]:
        return self._loop.run(self._alerts.poll(timeout_s))

    def close(self) -> None:
        self._loop.close()


def _offsets(part: str) -> Offsets:
    return dict(enumerate(map(int, part.split(".")[1:])))


def _positions(topic: TopicReader | None) -> str:
    return "".join(f".{offset}" for _, offset in sorted(topic.positions.items())) if topic else ""
