"""Verdict changes from the alerts and incidents topics."""

import re

from aiokafka import TopicPartition

from runvitals.client.delivery.kafka import PrivateLoop
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.kafka.follower import NewVerdicts, follow
from runvitals.verdicts import VerdictChange

_CURSOR = re.compile(r"kafka1(\.[0-9]{1,18})+|kafka2(\.[0-9]{1,18})+_(\.[0-9]{1,18})*")


class KafkaFeed:
    """A cursor is its format's name, and then each partition's next offset.

    `kafka1` covers the alerts. In `kafka2` the offsets of the incidents follow a `_`.
    """

    def __init__(
        self, settings: KafkaSettings, from_start: bool, cursor: str | None, incidents: bool
    ) -> None:
        if cursor and not _CURSOR.fullmatch(cursor):
            raise RunvitalsError("the cursor is not one that a subscriber to Kafka gave")
        self._topics = settings.verdict_topics if incidents else [settings.alerts_topic]
        resume = {
            TopicPartition(topic, number): int(offset)
            for topic, part in zip(self._topics, (cursor or "").split("_"), strict=False)
            for number, offset in enumerate(part.split(".")[1:])
        }
        # A cursor with no offsets after its `_` was given before there was any incident.
        since = 0 if from_start or "_" in (cursor or "") else None
        opening = follow(settings, self._topics, NewVerdicts(), since=since, resume=resume)
        self._loop = PrivateLoop()
        try:
            self._follower = self._loop.enter(opening)
        except BaseException:
            self._loop.close()
            raise

    @property
    def cursor(self) -> str:
        positions = sorted(self._follower.positions.items())
        parts = ["".join(f".{offset}" for at, offset in positions if at.topic == t) for t in self._topics]
        return f"kafka{len(parts)}{'_'.join(parts)}"

    def poll(self, timeout_s: float) -> list[VerdictChange]:
        return self._loop.run(self._follower.poll(timeout_s))

    def close(self) -> None:
        self._loop.close()
