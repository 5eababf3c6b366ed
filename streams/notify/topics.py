"""Feeds the notifier from the alerts, incidents and mutes topics."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import TypeVar

from aiokafka import ConsumerRecord

from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable, MissingTopic
from runvitals.kafka.reader import TopicReader, open_reader, place_of
from runvitals.streams.notify import log
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.records.lateness import Judged, record_late_s
from runvitals.streams.records.mutes import Mute, decode_mute
from runvitals.times import parse_time
from runvitals.verdicts import decode_verdict

CHECK_S = 3

_Decoded = TypeVar("_Decoded")


class TopicFeed:
    """The places in the topics are kept in the outbox, with the notices, and not in a consumer group."""

    def __init__(
        self, notifier: Notifier, kafka: KafkaSettings, alerts: TopicReader, mutes: TopicReader
    ) -> None:
        self.kafka_is_up = True
        self.lag_records = 0
        self._notifier = notifier
        self._kafka = kafka
        self._alerts = alerts
        self._mutes = mutes
        self._mutes_in_order = asyncio.Lock()

    async def read_past_mutes(self) -> None:
        """All at once, so that one which has since been lifted takes no alert back."""
        records = []
        while not self._mutes.caught_up:
            records += await self._mutes.poll()
        self._notifier.mute(_decoded(records, _mute, "mute"))

    async def follow_alerts(self) -> None:
        await self._follow(self._alerts)

    async def follow_incidents(self) -> None:
        """The topic is missing until a worker may create it, and we may lack the right to read it."""
        topic, problem = self._kafka.incidents_topic, None
        while True:
            try:
                async with open_reader(
                    self._kafka, topic, resume=_places(self._notifier, topic)
                ) as incidents:
                    log.info("reading incidents from %s", topic)
                    await self._follow(incidents)
            except (MissingTopic, KafkaUnavailable) as error:
                if str(error) != problem:
                    log.warning("no incident can be sent yet: %s", problem := str(error))
            await asyncio.sleep(CHECK_S)

    async def _follow(self, reader: TopicReader) -> None:
        """For ever: while Kafka is away, what is queued or firing must still be sent."""
        while True:
            records = []
            try:
                records = await reader.poll()
                await self._read_mutes()  # a mute counts before the verdicts read with it
            except KafkaUnavailable:
                await asyncio.sleep(CHECK_S)
            if records:
                places = {f"{record.topic}/{record.partition}": record.offset + 1 for record in records}
                await self._notifier.accept(list(_decoded(records, _judged, "verdict change")), places)

    async def watch_kafka(self) -> None:
        """A reader cannot tell a quiet topic from an absent broker, so this asks."""
        while True:
            try:
                self.lag_records = await self._alerts.lag(CHECK_S)
            except KafkaUnavailable as error:
                if self.kafka_is_up:
                    log.error("%s. No verdict can arrive until it is back; still trying", error)
                self.kafka_is_up = False
            else:
                if not self.kafka_is_up:
                    log.info("Kafka is back")
                self.kafka_is_up = True
            await asyncio.sleep(CHECK_S)

    async def _read_mutes(self) -> None:
        async with self._mutes_in_order:
            if records := await self._mutes.poll(0):
                self._notifier.mute(_decoded(records, _mute, "mute"))


@asynccontextmanager
async def open_feed(notifier: Notifier, kafka: KafkaSettings) -> AsyncIterator[TopicFeed]:
    async with (
        open_reader(kafka, kafka.alerts_topic, resume=_places(notifier, kafka.alerts_topic)) as alerts,
        open_reader(kafka, kafka.mutes_topic) as mutes,
    ):
        feed = TopicFeed(notifier, kafka, alerts, mutes)
        await feed.read_past_mutes()
        yield feed


def _places(notifier: Notifier, topic: str) -> dict[int, int]:
    saved = {source.rpartition("/"): offset for source, offset in notifier.positions().items()}
    return {int(number): offset for (name, _, number), offset in saved.items() if name == topic}


def _decoded(
    records: list[ConsumerRecord], decode: Callable[[ConsumerRecord], _Decoded], kind: str
) -> Iterator[_Decoded]:
    for record in records:
        try:
            yield decode(record)
        except ValueError:
            log.warning("%s: not a %s that this version can read", place_of(record), kind)


def _judged(record: ConsumerRecord) -> Judged:
    change = decode_verdict(record.value or b"")
    parse_time(change.at)  # refused here, it cannot stop a receiver's queue later
    return Judged(change, record_late_s(change, record.headers, record.timestamp / 1000))


def _mute(record: ConsumerRecord) -> Mute:
    return decode_mute(record.value or b"")
