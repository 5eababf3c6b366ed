"""What a record of the events topic can be, when it counts as observed, and how it is rejected."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import orjson
from aiokafka import ConsumerRecord

from runvitals.events import Event
from runvitals.kafka.clients import partition_of
from runvitals.kafka.follower import place_of
from runvitals.kafka.producer import MAX_HOLD_S, OUTAGE_S, SINCE_HEADER
from runvitals.streams.log.policies import POLICY_HEADER, LoggedPolicy, decode_policy
from runvitals.times import LATEST_TIME, format_time
from runvitals.wire import InvalidEvent, decode_event

TICK_VALUE = b'{"type":"tick","v":1}'
ORIGIN_HEADER = "runvitals.origin"
MAX_PROBLEM_LENGTH = 400
MAX_LAG_S = 60
"""An event that is older than an outage by more than this did not wait for Kafka."""

_SINCE = re.compile(rb"1:(\d{1,15})")  # version, milliseconds
_ANY_TICK = re.compile(rb'\{"type":"tick","v":\d+[,}]')
_ORIGIN = re.compile(rb"1:(\d{1,9}):(\d{1,18})")  # version, partition, offset
_NEWER = "was not written by this version of runvitals"


class Tick(NamedTuple):
    """The partition's clock reached this record's append time."""

    order: LoggedPolicy | None = None


class Forwarded(NamedTuple):
    """An event that a worker moved to its run's partition. `origin` is its first partition and offset."""

    event: Event
    origin: tuple[int, int]


class Misplaced(NamedTuple):
    """A sound event on the wrong partition. It counts only once it has been forwarded to `home`."""

    run_id: str
    home: int


class Bad(NamedTuple):
    """No event. The cause never quotes the record, which could be content."""

    problem: str
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}" if self.field else self.problem


_TICK = Tick()
_headers_of = attrgetter("headers")


def classify(
    record: ConsumerRecord, partitions: int, placed: Container[str] = ()
) -> Event | Forwarded | Tick | Misplaced | Bad:
    """`placed` holds run ids known to belong on the record's partition, which saves hashing them.

    The run id in the value decides where an event belongs, whatever the key says.
    """
    try:
        event = decode_event(record.value or b"")
    except InvalidEvent as error:
        return _tick_or_bad(record, error)
    if event.run_id not in placed and (home := partition_of(event.run_id, partitions)) != record.partition:
        return Misplaced(event.run_id, home)
    if not record.headers:
        return event
    for name, text in record.headers:
        if name == ORIGIN_HEADER:
            origin = _ORIGIN.fullmatch(text or b"")
            if origin is None:
                return Bad(f"the header {ORIGIN_HEADER} {_NEWER}")
            return Forwarded(event, (int(origin[1]), int(origin[2])))
    return event


def _tick_or_bad(record: ConsumerRecord, error: InvalidEvent) -> Tick | Bad:
    if not record.value:
        return Bad("the record has no value")
    if record.value != TICK_VALUE:
        return Bad(f"the tick {_NEWER}") if _ANY_TICK.match(record.value) else Bad(error.problem, error.field)
    order = dict(record.headers).get(POLICY_HEADER)
    try:
        return _TICK if order is None else Tick(decode_policy(order))
    except ValueError:
        return Bad(f"the policy {_NEWER}, and is not applied")


def observed_at(record: ConsumerRecord) -> float:
    """The broker's append time. A forwarded event is observed when it reaches its run's partition."""
    seconds: float = record.timestamp / 1000
    return seconds


def origin_headers(misplaced: ConsumerRecord) -> list[tuple[str, bytes]]:
    """The headers under which to forward this record's value."""
    return [(ORIGIN_HEADER, b"1:%d:%d" % (misplaced.partition, misplaced.offset))]


def encode_reject(
    record: ConsumerRecord, problem: str, field: str | None = None, run_id: str | None = None
) -> tuple[bytes, bytes]:
    """The key and value that report a record. They point at it, hold none of it, and repeat exactly."""
    reject = {
        "v": 1,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "observed_at": format_time(min(observed_at(record), LATEST_TIME)),
        "bytes": len(record.value or b""),
        "run_id": run_id,
        "field": field and field[:MAX_PROBLEM_LENGTH],
        "problem": problem[:MAX_PROBLEM_LENGTH],
    }
    return place_of(record).encode(), orjson.dumps(reject)


@dataclass(slots=True)
class PartitionClock:
    """Stands still after an outage, while clients deliver what they queued. Both times are milliseconds."""

    reached: int = 0
    """The append time of the last record that was not held. Timers before it may have fired."""
    held_until: int = 0

    def read(self, records: Sequence[ConsumerRecord]) -> dict[int, float]:
        """The offsets of the records that are held, each with the time at which the clock stands."""
        if not self.held_until and not any(map(_headers_of, records)):
            records = records[-1:]
        held = {}
        for record in records:
            at = record.timestamp
            if record.headers:
                self._note_waits(record.headers, at)
            if at < self.held_until:
                held[record.offset] = self.reached / 1000
            else:
                self.reached = at
        return held

    def _note_waits(self, headers: Iterable[tuple[str, bytes | None]], at: int) -> None:
        for name, text in headers:
            stated = name == SINCE_HEADER and _SINCE.fullmatch(text or b"")
            if stated and at - (since := int(stated[1])) > OUTAGE_S * 1000:
                self.reached = self.reached or since
                self.held_until = max(self.held_until, at + min(at - since, MAX_HOLD_S * 1000))


def dated_back(ts: float, appended_at: float, clock_at: float) -> float:
    """A held event is observed when it was sent, but not before a time that timers may have reached."""
    return appended_at if ts < clock_at - MAX_LAG_S else min(appended_at, max(round(ts, 3), clock_at))
