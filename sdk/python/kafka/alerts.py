"""Following the alerts topic, and on request the incidents topic, with each change once."""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from runvitals.kafka.connection import KafkaUnavailable, MissingTopic
from runvitals.kafka.reader import TopicReader, open_reader, place_of
from runvitals.kafka.settings import KafkaSettings
from runvitals.verdicts import VerdictChange, decode_verdict

_log = logging.getLogger("runvitals")

REMEMBERED_IDS = 200_000
"""About 25 MB. A repeat that comes more records than this after its first copy passes for new."""
LOOK_FOR_INCIDENTS_S = 3.0
_LONGEST_INCIDENT_WAIT_S = 0.25


class RecentIds:
    def __init__(self, limit: int = REMEMBERED_IDS) -> None:
        self._seen: set[str] = set()
        self._oldest_first: deque[str] = deque(maxlen=limit)

    def is_new(self, record_id: str) -> bool:
        if record_id in self._seen:
            return False
        if len(self._oldest_first) == self._oldest_first.maxlen:
            self._seen.remove(self._oldest_first[0])
        self._oldest_first.append(record_id)
        self._seen.add(record_id)
        return True


class AlertReader:
    """Drops repeats by id. `topic` has the positions to resume from, and says when it has caught up.

    `incidents` is the same for that topic. It is None unless asked for, and while the topic is missing.
    """

    def __init__(self, topic: TopicReader, on_invalid: Callable[[str], None]) -> None:
        self.topic = topic
        self.incidents: TopicReader | None = None
        self.repeats = 0
        self._on_invalid = on_invalid
        self._recent = RecentIds()
        self._open_late: Callable[[], Awaitable[TopicReader]] | None = None
        self._look_at = 0.0

    @property
    def caught_up(self) -> bool:
        return self.topic.caught_up and (self.incidents is None or self.incidents.caught_up)

    async def poll(self, timeout_s: float = 0.5) -> list[VerdictChange]:
        if self.incidents is None and self._open_late and time.monotonic() >= self._look_at:
            with suppress(MissingTopic, KafkaUnavailable):
                self.incidents = await self._open_late()
            self._look_at = time.monotonic() + LOOK_FOR_INCIDENTS_S
        records = []
        if self.incidents:
            records = await self.incidents.poll(0)
            timeout_s = min(timeout_s, _LONGEST_INCIDENT_WAIT_S)
        changes = []
        for record in records or await self.topic.poll(timeout_s):
            try:
                change = decode_verdict(record.value or b"")
            except ValueError:
                self._on_invalid(f"{place_of(record)}: not a verdict change that this version can read")
                continue
            if self._recent.is_new(change.id):
                changes.append(change)
            else:
                self.repeats += 1
        return changes


@asynccontextmanager
async def open_alerts(
    settings: KafkaSettings,
    *,
    from_start: bool = False,
    resume: Mapping[int, int] | None = None,
    on_invalid: Callable[[str], None] = _log.warning,
    incidents: bool = False,
    resume_incidents: Mapping[int, int] | None = None,
) -> AsyncIterator[AlertReader]:
    """A record that is no verdict change is reported to `on_invalid`, and skipped.

    A missing incidents topic is looked for again, and is read from its start once it is there.
    """
    async with AsyncExitStack() as stack:

        async def read(topic: str, from_start: bool, resume: Mapping[int, int] | None = None) -> TopicReader:
            since = 0 if from_start else None
            return await stack.enter_async_context(open_reader(settings, topic, since=since, resume=resume))

        reader = AlertReader(await read(settings.alerts_topic, from_start, resume), on_invalid)
        if incidents:
            try:
                from_start = from_start or resume_incidents is not None
                reader.incidents = await read(settings.incidents_topic, from_start, resume_incidents)
            except MissingTopic:
                reader._open_late = lambda: read(settings.incidents_topic, from_start=True)
        yield reader
