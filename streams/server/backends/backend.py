"""What the routes need from either way of running: embedded, or over Kafka."""

from collections.abc import Coroutine, Sequence
from typing import Any, Literal, Protocol

import msgspec

from runvitals.errors import RunvitalsError
from runvitals.events import Event
from runvitals.streams.log.mutes import Mute
from runvitals.streams.log.policies import LoggedPolicy
from runvitals.streams.server.backends.writer import Writer
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.actions import PersonsAction
from runvitals.tables.policy import Policy

BackgroundTask = Coroutine[Any, Any, None]


class Unavailable(RunvitalsError):
    """Something could not be stored just now, and is worth sending again."""


class Problem(msgspec.Struct):
    """A reason not to trust what the page shows, or to expect that alerts will not arrive."""

    code: str
    message: str


class Workers(msgspec.Struct):
    count: int
    lag_events: int
    lag_s: float


class Health(msgspec.Struct, kw_only=True):
    mode: Literal["embedded", "broker"]
    accepting: bool
    view_age_s: float
    """Since the view was last known to hold every verdict."""
    problems: list[Problem]
    workers: Workers | None = None
    events_unread: int = 0
    """Of the events topic, by the copy that the runs' timelines are drawn from."""


class Backend(Protocol):
    view: View
    writer: Writer
    judging_wait_s: float
    """How long after `ingest` it is worth waiting for the verdicts of those events."""

    def background_tasks(self) -> list[BackgroundTask]:
        """What must run for as long as the server does."""

    async def ingest(self, events: Sequence[Event]) -> None:
        """Returns once the events are durable, or raises `Unavailable`."""

    async def mute(self, mutes: Sequence[Mute]) -> None:
        """Returns once the mutes are durable, or raises `Unavailable`."""

    async def record(self, actions: Sequence[PersonsAction]) -> None:
        """Returns once they are durable, or raises `Unavailable`."""

    async def apply_policy(self, order: LoggedPolicy) -> None:
        """Returns once the order is in the log, or raises `Unavailable`."""

    async def policy_in_force(self) -> Policy | None:
        """Of new runs. None if the log does not say."""

    async def catch_up(self) -> None:
        """Waits a moment, at most, for the store to hold the events that other servers have taken."""

    def health(self) -> Health: ...
