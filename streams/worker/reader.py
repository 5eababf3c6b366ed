"""What the worker asks of the group's consumer, which lives on a thread of Faust's."""

import asyncio
import re
import time
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.subscription_state import TopicPartitionState
from aiokafka.errors import (
    CommitFailedError,
    IllegalStateError,
    InvalidSessionTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)
from aiokafka.structs import OffsetAndMetadata
from msgspec import Struct

from runvitals.errors import RunvitalsError
from runvitals.kafka.internals import assignment_of, build_records_with, coordinator_of, hold_fetches

MAX_FETCHED_RECORDS = 10_000
LINGER_S = 0.023
"""Each batch has round trips to pay for, so a busy worker lets events gather this long after the last."""
LINGER_BYTES = 2**20
"""More than the patient partitions gather, or each fetch of them would end at once, with few events."""
IDLE_WAIT_MS = 700
"""For an idle worker's fetches. A record still ends the wait at once."""
PATIENCE_S = 0.2
"""How often a busy worker fetches the patient partitions, as each one adds to a fetch's cost."""

_METADATA = re.compile(r"1(?::\d{1,18}){1,4}")  # the version, then a `ResumePoint` from its floor on

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Method = Callable[Concatenate["GroupReader", _Arguments], Coroutine[Any, Any, _Result]]


class Fetched(Struct, gc=False):
    """What a worker reads of a `ConsumerRecord`, which takes longer to build than its event to decode."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


def fetch_light_records() -> None:
    """For every consumer in the process, so only a worker's own process may call it."""

    def build(batch: object, at: TopicPartition, raw: Any) -> Fetched:
        headers = raw.headers or ()  # so that no empty list is kept for each record
        return Fetched(at.topic, at.partition, raw.offset, raw.timestamp, raw.key, raw.value, headers)

    build_records_with(build)


@dataclass(frozen=True, slots=True)
class Batch:
    """All the records from `start` up to `end`. Transactions and compaction leave offsets with none."""

    source: TopicPartition
    start: int
    end: int
    records: list[ConsumerRecord]


class ResumePoint(NamedTuple):
    """A commit: the next offset to read and, as its metadata, where recovery may start."""

    position: int
    floor: int
    watermark: int = 0
    """For signals: those stamped before it are in the saved state, wherever they lie in the topic."""
    clock_reached: int = 0
    clock_held_until: int = 0
    """For events: the `PartitionClock` at that offset."""


class LogEnd(NamedTuple):
    offset: int
    answered_at: float


def _on_its_thread(method: _Method[_Arguments, _Result]) -> _Method[_Arguments, _Result]:
    @wraps(method)
    async def call(self: "GroupReader", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(method(self, *args, **kwargs), self.loop)
        )

    return call


class GroupReader:
    def __init__(self, consumer: AIOKafkaConsumer, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._consumer = consumer
        self._fetched_all_at = 0.0

    @_on_its_thread
    async def fetch(
        self, wanted: Mapping[TopicPartition, int], timeout_s: float, patient: Collection[TopicPartition]
    ) -> list[Batch]:
        """Each batch starts exactly at the wanted offset. Raises `OffsetOutOfRangeError`.

        No verdict waits for the `patient` partitions.
        """
        assignment = assignment_of(self._consumer)
        if not wanted or assignment is None or not assignment.tps.issuperset(wanted):
            await asyncio.sleep(timeout_s)  # to aiokafka, no partitions would mean all of them
            return []
        states = {source: assignment.state_value(source) for source in wanted}
        for source, state in states.items():
            if not state.has_valid_position or state.position != wanted[source]:
                self._consumer.seek(source, wanted[source])
        try:
            records = await self._consumer.getmany(
                *wanted, timeout_ms=timeout_s * 1000, max_records=MAX_FETCHED_RECORDS
            )
        except (NoOffsetForPartitionError, OffsetOutOfRangeError):
            if assignment.active:
                raise
        if not assignment.active:  # a rebalance moved the positions during the wait
            return []
        if records:
            answered_at = max(states[source].timestamp for source in records) / 1000
            wait_s = min(max(0, answered_at + LINGER_S - time.time()), LINGER_S)
            self._linger(wait_s, [state for source, state in states.items() if source in patient])
        else:
            hold_fetches(self._consumer, wait_ms=IDLE_WAIT_MS)
        return [
            Batch(source, wanted[source], state.position, records.get(source, []))
            for source, state in states.items()
            if state.position != wanted[source]
        ]

    @_on_its_thread
    async def resume_points(self, sources: Collection[TopicPartition]) -> dict[TopicPartition, ResumePoint]:
        resume_points = {}
        for source, commit in (await coordinator_of(self._consumer).fetch_committed_offsets(sources)).items():
            noted = _METADATA.fullmatch(commit.metadata or "")  # a reset of the group's offsets leaves none
            numbers = map(int, noted[0].split(":")[1:]) if noted else [0]
            resume_points[source] = ResumePoint(commit.offset, *numbers)
        return resume_points

    @_on_its_thread
    async def commit(self, resume_points: Mapping[TopicPartition, ResumePoint]) -> bool:
        """Returns False if the group has moved on without this worker."""
        commits = {
            source: OffsetAndMetadata(at, ":".join(map(str, [1, *noted])))
            for source, (at, *noted) in resume_points.items()
        }
        try:
            await self._consumer.commit(commits)
        except (CommitFailedError, IllegalStateError):
            return False
        return True

    @_on_its_thread
    async def starts(self, sources: list[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(await self._consumer.beginning_offsets(sources))

    @_on_its_thread
    async def ends(self, sources: list[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(await self._consumer.end_offsets(sources))

    @_on_its_thread
    async def last_seen_ends(self) -> dict[TopicPartition, LogEnd]:
        """As of the latest fetch, without asking Kafka. Raises what stops this worker joining the group."""
        try:
            coordinator_of(self._consumer).check_errors()
        except InvalidSessionTimeoutError:
            raise RunvitalsError(
                "--session-timeout is outside the broker's group.min.session.timeout.ms and "
                "group.max.session.timeout.ms"
            ) from None
        assignment = assignment_of(self._consumer)
        states = {source: assignment.state_value(source) for source in assignment.tps} if assignment else {}
        return {
            source: LogEnd(state.highwater, state.timestamp / 1000)
            for source, state in states.items()
            if state.timestamp is not None
        }

    @_on_its_thread
    async def leave(self) -> None:
        await coordinator_of(self._consumer).close()

    def _linger(self, wait_s: float, patient: list[TopicPartitionState]) -> None:
        """Has the broker hold the fetch that aiokafka is about to send. A later one is answered at once."""
        now = self.loop.time()
        if now - self._fetched_all_at > PATIENCE_S:
            self._fetched_all_at, patient = now, []

        def be_eager() -> None:
            hold_fetches(self._consumer)
            for state in patient:
                state.resume()

        hold_fetches(self._consumer, LINGER_BYTES, round(wait_s * 1000))
        for state in patient:
            state.pause()
        self.loop.call_later(LINGER_S / 2, be_eager)
