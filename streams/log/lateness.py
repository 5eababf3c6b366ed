"""How late a run's events arrive, which tells published history from live trouble.

A verdict's own age cannot: it also grows while the workers are down. The figure travels beside the
record, never in it, so that a record stays the same whether a topic or a file was judged.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from runvitals.tables.keyed import Packed
from runvitals.tables.run import Run
from runvitals.times import parse_time
from runvitals.verdicts import VerdictChange, decode_verdict

if TYPE_CHECKING:
    from aiokafka import ConsumerRecord

LATE_HEADER = "runvitals.late_s"


class Judged(NamedTuple):
    """A verdict change, and how far its run's clock was behind the time at which its events arrived."""

    change: VerdictChange
    late_s: float


def run_late_s(run: Run | Packed | None) -> int:
    """Ask just after the fold has made the change. A run with no clock is as late as the epoch is old."""
    late_s = run.clock.arrived_at - run.clock.now_at_arrival if type(run) is Run else 0
    return int(late_s) if late_s > 0 else 0


def late_headers(run: Run | Packed | None) -> list[tuple[str, bytes]]:
    """The Kafka headers of the changes that the fold has just made for this run."""
    return [(LATE_HEADER, b"%d" % run_late_s(run))]


def record_late_s(change: VerdictChange, headers: Iterable[tuple[str, bytes]], appended_at: float) -> float:
    """Where a mirror has dropped the header, the verdict's age on reaching the topic has to do."""
    stated = dict(headers).get(LATE_HEADER) or b""
    return float(stated) if stated.isdigit() else appended_at - parse_time(change.at)


def read_judged(record: "ConsumerRecord") -> Judged:
    """Of the alerts or incidents topic. Raises `ValueError` if it is no verdict change."""
    change = decode_verdict(record.value or b"")
    return Judged(change, record_late_s(change, record.headers, record.timestamp / 1000))
