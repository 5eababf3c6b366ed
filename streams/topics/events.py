"""Records of the events topic as the items that a worker would have judged."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from aiokafka import ConsumerRecord

from runvitals.events import Event
from runvitals.kafka.follower import place_of
from runvitals.streams.records import Arrival, ClockReading, Item, Rejection
from runvitals.streams.records.events_topic import Bad, Forwarded, Misplaced, Tick, classify, observed_at
from runvitals.streams.records.outages import PartitionClock, dated_back
from runvitals.streams.records.policies import LoggedPolicy, follow_order, in_force_before

REMEMBERED_ORIGINS = 200_000


def _arrival(event: Event, record: ConsumerRecord, held_at: float | None) -> Arrival:
    at = observed_at(record)
    return Arrival(event, at if held_at is None else dated_back(event.ts, at, held_at))


class EventDecoder:
    """Skips misplaced originals, which count where they were forwarded to, and repeats of a forward."""

    def __init__(self, partitions: int, policies: Sequence[LoggedPolicy] = ()) -> None:
        self.last_unkeyed: tuple[str, float] | None = None
        """The run and the time of the latest event that was misplaced for want of its run's key."""
        self._partitions = partitions
        self._clocks: dict[int, PartitionClock] = defaultdict(PartitionClock)
        self._policies = policies
        self._in_force: dict[int, LoggedPolicy | None] = {}
        self._told: LoggedPolicy | None = None
        self._forwarded_by_run: OrderedDict[tuple[str, int], int] = OrderedDict()
        # Both by (first partition, home partition). A worker forwards in order, so the last ones tell all.
        self._last_forwarded: dict[tuple[int, int], int] = {}
        self._last_misplaced: dict[tuple[int, int], ConsumerRecord] = {}

    def decode(self, records: Iterable[ConsumerRecord]) -> Iterator[Item]:
        for record in records:
            item = classify(record, self._partitions)
            yield from self._follow_policy(record, item.order if isinstance(item, Tick) else None)
            held_at = self._clocks[record.partition].read([record]).get(record.offset)
            match item:
                case Event() as event:
                    yield _arrival(event, record, held_at)
                case Tick():
                    yield ClockReading(held_at or observed_at(record))
                case Forwarded(event, (partition, offset)):
                    if self._is_first_copy(event.run_id, partition, offset):
                        self._last_forwarded[partition, record.partition] = offset
                        yield _arrival(event, record, held_at)
                case Misplaced(run_id, home):
                    if record.key != run_id.encode():
                        self.last_unkeyed = run_id, observed_at(record)
                    self._last_misplaced[record.partition, home] = record
                case Bad() as bad:
                    yield Rejection(place_of(record), str(bad))

    def unforwarded(self) -> Iterator[Rejection]:
        """One rejection for each partition on which misplaced events still wait for a worker."""
        waiting = {
            record.partition: record
            for route, record in self._last_misplaced.items()
            if record.offset > self._last_forwarded.get(route, -1)
        }
        for _, record in sorted(waiting.items()):
            yield Rejection(
                place_of(record),
                "this event, and maybe others, is on the wrong partition and no worker has moved it yet; "
                "key events by run_id, with the murmur2 partitioner",
            )

    def _follow_policy(self, record: ConsumerRecord, order: LoggedPolicy | None) -> Iterator[ClockReading]:
        """Partitions change policy moments apart, so for those moments the stream goes to and fro."""
        number, at = record.partition, observed_at(record)
        if number not in self._in_force:
            self._in_force[number] = in_force_before(self._policies, number, record.offset)
        changed = order and follow_order(self._in_force[number], order)
        in_force, told = changed or self._in_force[number], self._told
        self._in_force[number] = in_force
        # As on a worker, it is the first partition that tells the schedules.
        schedules = changed.schedules if changed and number == 0 else ()
        if in_force and (
            schedules or not told or (in_force.live, in_force.document) != (told.live, told.document)
        ):
            self._told = LoggedPolicy(
                v=1, document=in_force.document, live=in_force.live, schedules=schedules
            )
            yield ClockReading(at, self._told)

    def _is_first_copy(self, run_id: str, partition: int, offset: int) -> bool:
        if offset <= self._forwarded_by_run.get((run_id, partition), -1):
            return False
        self._forwarded_by_run[run_id, partition] = offset
        self._forwarded_by_run.move_to_end((run_id, partition))
        if len(self._forwarded_by_run) > REMEMBERED_ORIGINS:
            self._forwarded_by_run.popitem(last=False)
        return True
