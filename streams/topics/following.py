"""Follows the alerts topic for a person, who must be able to tell quiet from broken."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from runvitals.kafka import KafkaSettings
from runvitals.kafka.alerts import AlertReader
from runvitals.kafka.connection import KafkaUnavailable, MissingTopic, partition_count
from runvitals.verdicts import VerdictChange

CHECK_AFTER_QUIET_S = 3.0
_TOPIC_POLL_S = 0.25


async def wait_for_alerts_topic(settings: KafkaSettings, tell: Callable[[str], None]) -> bool:
    """Returns whether it had to wait, in which case all that the topic holds is news."""
    waited = False
    while True:
        try:
            await partition_count(settings, settings.alerts_topic)
            return waited
        except MissingTopic as missing:
            if not waited:
                tell(f"{missing}. Waiting for it.")
            waited = True
        await asyncio.sleep(_TOPIC_POLL_S)


async def follow(alerts: AlertReader, tell: Callable[[str], None]) -> AsyncIterator[list[VerdictChange]]:
    """For ever. `tell` hears when the broker goes away, and when it is back."""
    is_away = False
    check_at = time.monotonic() + CHECK_AFTER_QUIET_S
    while True:
        if changes := await alerts.poll():
            yield changes
        elif time.monotonic() < check_at:
            continue
        else:
            try:
                await alerts.topic.lag(CHECK_AFTER_QUIET_S)
            except KafkaUnavailable as error:
                if not is_away:
                    tell(f"{error}. No verdict can arrive until it is back; still trying.")
                is_away = True
                continue
        if is_away:
            tell("Kafka is back.")
        is_away, check_at = False, time.monotonic() + CHECK_AFTER_QUIET_S


async def read_to_the_end(alerts: AlertReader) -> AsyncIterator[list[VerdictChange]]:
    """As far as the topic went when it was opened."""
    while not alerts.caught_up:
        if changes := await alerts.poll():
            yield changes
        else:
            await alerts.topic.lag()  # fails if the broker has gone
