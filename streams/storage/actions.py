"""The record of who did what: mutes, resolutions, orders and changes of policy."""

import time
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from runvitals.events import Order, Resolution
from runvitals.streams.log import Arrival
from runvitals.streams.log.policies import LoggedPolicy
from runvitals.streams.storage.store import Store
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.times import format_time

RECORDED = "recorded."
"""Begins the id of an event that has its place in the record already."""

Kind = Literal["mute", "unmute", "resolution", "mark", "order", "policy"]


class PersonsAction(msgspec.Struct, kw_only=True):
    """With a broker, this is also a record of the actions topic."""

    v: Literal[1] = 1
    id: str
    at: float
    by: str | None
    kind: Kind
    runs: list[str] = []
    incidents: list[str] = []
    details: dict[str, Any] = {}


def action_of_event(event: Order | Resolution, at: float) -> PersonsAction:
    """Of one run or incident."""
    kind: Kind = "order" if isinstance(event, Order) else "resolution" if event.raised_at is None else "mark"
    told = ("action", "order_id", "check", "subject", "note", "feedback")
    details = {name: value for name in told if (value := getattr(event, name, None))}
    action = PersonsAction(
        id=f"{event.run_id}:{event.id or at}", at=at, by=event.by, kind=kind, details=details
    )
    if isinstance(event, Resolution) and event.check in GROUP_CHECKS:
        action.incidents.append(f"{event.check}:{event.subject}")
    else:
        action.runs.append(event.run_id)
    return action


def action_of_policy(logged: LoggedPolicy) -> PersonsAction:
    at, details = logged.observed_at or 0, {"policy": logged.policy.id, "live": logged.live}
    return PersonsAction(
        id=f"policy:{at}:{logged.offset}", at=at, by=logged.by, kind="policy", details=details
    )


def note_event(store: Store, arrival: Arrival) -> None:
    """For a resolution or an order that came as an event, and not by its own route."""
    event, at = arrival
    if isinstance(event, Order | Resolution) and not (event.id or "").startswith(RECORDED):
        add_actions(store, [action_of_event(event, at)])


def note_policy(store: Store, logged: LoggedPolicy) -> None:
    """As it is followed. The log dates a start's policy back to when the server was last up."""
    add_actions(store, [msgspec.structs.replace(action_of_policy(logged), at=time.time())])


def add_actions(store: Store, actions: Iterable[PersonsAction]) -> None:
    rows = ((action.id, action.at, msgspec.json.encode(action).decode()) for action in actions)
    store.db.executemany("INSERT OR IGNORE INTO actions VALUES (?, ?, ?)", rows)


def page_of_actions(
    store: Store, limit: int, skip: int, run: str | None = None, incident: str | None = None
) -> list[dict[str, Any]]:
    """The latest first."""
    rows = store.db.execute(
        "SELECT body FROM actions"
        " WHERE (:run IS NULL OR :run IN (SELECT value FROM json_each(body, '$.runs')))"
        " AND (:incident IS NULL OR :incident IN (SELECT value FROM json_each(body, '$.incidents')))"
        " ORDER BY at DESC, id LIMIT :limit OFFSET :skip",
        {"run": run, "incident": incident, "limit": limit, "skip": skip},
    )
    actions = [msgspec.json.decode(body) for (body,) in rows]
    return [action | {"at": format_time(round(action["at"], 3))} for action in actions]
