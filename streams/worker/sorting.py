"""Sorts a batch by run before it is decoded, as much of an event's cost is in fetching from memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from aiokafka import ConsumerRecord


class _OfARun(msgspec.Struct, gc=False):
    run_id: str


_decode = msgspec.json.Decoder(_OfARun).decode


def run_by_run(records: Iterable[ConsumerRecord]) -> Iterator[list[ConsumerRecord]]:
    """Each run's records in their order. None passes one that names no run, such as a tick."""
    by_run = defaultdict[str, list[ConsumerRecord]](list)
    for record in records:
        try:
            by_run[_decode(record.value or b"").run_id].append(record)  # a key may say anything
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            yield from by_run.values()
            by_run.clear()
            yield [record]
    yield from by_run.values()
