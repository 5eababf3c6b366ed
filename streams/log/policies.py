"""A policy in the log. On the events topic it rides on a tick."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from runvitals.events import Name
from runvitals.tables.policy import Policy, build_policy

POLICY_HEADER = "runvitals.policy"
POLICIES_KEY = "policies"
"""Where `serve` keeps every policy that was in force, one a line, among its groups' states."""


class LoggedPolicy(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True, tag="policy"):
    """An order to use a policy or, once it has been followed, what is in force."""

    v: Literal[1]
    document: dict[str, Any]
    live: bool = False
    """Runs under another policy take this one at their next event."""
    started_with: str | None = None
    """The id of the last `--policy`. An order with one is from a start, and counts only if it is new."""
    schedules: tuple[str, ...] = ()
    """Those of this policy and the one before, which have to hear of the change."""
    by: Name | None = None
    partition: int | None = None
    offset: int = -1
    observed_at: float | None = None

    @property
    def policy(self) -> Policy:
        return build_policy(self.document, any_size=True)


def order_of(
    policy: Policy, *, live: bool = False, at_start: bool = False, by: str | None = None
) -> LoggedPolicy:
    if at_start:
        return LoggedPolicy(v=1, document=policy.document(), started_with=policy.id, by="a start")
    return LoggedPolicy(v=1, document=policy.document(), live=live, by=by)


def follow_order(in_force: LoggedPolicy | None, order: LoggedPolicy, **place: Any) -> LoggedPolicy | None:
    """What is in force afterwards, or None if the order changes nothing."""
    if in_force is None:
        return msgspec.structs.replace(order, **place)
    if order.started_with is not None and order.started_with == in_force.started_with:
        return None
    schedules = tuple(sorted({*in_force.policy.schedules, *order.policy.schedules}))
    started_with = order.started_with or in_force.started_with
    return msgspec.structs.replace(order, started_with=started_with, schedules=schedules, **place)


def in_force_before(history: Iterable[LoggedPolicy], partition: int, offset: int) -> LoggedPolicy | None:
    earlier = (each for each in history if each.partition == partition and each.offset < offset)
    return max(earlier, key=lambda each: each.offset, default=None)


def encode_policy(logged: LoggedPolicy) -> bytes:
    return msgspec.json.encode(logged)


def decode_policy(data: bytes | dict[str, Any]) -> LoggedPolicy:
    """Raises `ValueError` unless this release can judge by it. What is in a log may have any size."""
    try:
        logged = msgspec.convert(msgspec.json.decode(data) if isinstance(data, bytes) else data, LoggedPolicy)
        build_policy(logged.document, any_size=True)
    except Exception as error:  # anyone who may write events may write this, so it can be anything
        raise ValueError(str(error)) from None
    return logged
