"""A person's request to hear nothing for a while: of a run, of an incident, or of whatever matches.

Of the mutes with one `key` the latest stands, so one whose `until` has passed lifts the one before it.
"""

import hashlib
from typing import Literal

import msgspec
import orjson

from runvitals.events import Key, Name
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange


class Mute(msgspec.Struct, frozen=True):
    """Covers one run's alarms, and no incident."""

    run_id: Key
    until: float
    by: Name | None = None
    v: Literal[1] = 1
    since: float | msgspec.UnsetType = msgspec.UNSET
    """When it was made. Release 1 does not say."""

    @property
    def key(self) -> str:
        return self.run_id

    def covers(self, change: VerdictChange) -> bool:
        return change.run_id == self.run_id and not isinstance(change, Incident)


class StandingMute(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Covers all that meets every condition, future runs too. `check` and `group` name one incident.

    Release 1 skips it, as it has another `v` and no `run_id`.
    """

    v: Literal[2] = 2
    until: float
    since: float
    by: Name | None = None
    agent: Key | None = None
    tool: Key | None = None
    verdict: Key | None = None
    labels: dict[Key, Name] = {}
    check: Key | None = None
    group: Key | None = None

    def __post_init__(self) -> None:
        if (self.check is None) != (self.group is None):
            raise ValueError("an incident's mute needs both `check` and `group`")
        if not any(self._conditions()):
            raise ValueError("a standing mute needs an `agent`, a `tool`, a `verdict` or `labels`")

    @property
    def key(self) -> str:
        conditions = orjson.dumps(self._conditions(), option=orjson.OPT_SORT_KEYS)
        return "standing-" + hashlib.sha256(conditions).hexdigest()[:24]

    def covers(self, change: VerdictChange) -> bool:
        return (
            self.agent in (None, change.agent)
            and self.verdict in (None, change.to)
            and self.labels.items() <= change.labels.items()
            and self.check in (None, change.check)
            and (self.group is None or (isinstance(change, Incident) and self.group == change.group))
            and (self.tool is None or self.tool in _tools_of(change))
        )

    def _conditions(self) -> tuple[object, ...]:
        return self.agent, self.tool, self.verdict, self.labels, self.check, self.group


AnyMute = Mute | StandingMute


def is_ended_by(mute: AnyMute, change: VerdictChange, late_s: float) -> bool:
    """A run's or an incident's mute ends with its next resolution, so that new trouble is heard."""
    if change.to != "resolved" or (isinstance(mute, StandingMute) and mute.group is None):
        return False
    # A reader that is catching up meets resolutions from before the mute. `late_s` is rounded down.
    return mute.covers(change) and parse_time(change.at) + late_s + 1 >= (mute.since or 0)


def _tools_of(change: VerdictChange) -> list[object]:
    """The tool that it failed on, and those that it loops over."""
    looped = change.evidence.get("tools")
    return [change.evidence.get("tool"), *(looped if isinstance(looped, list) else ())]


def encode_mute(mute: AnyMute) -> bytes:
    return msgspec.json.encode(mute)


def decode_mute(data: bytes) -> Mute:
    """Raises `ValueError` if `data` is no run's mute, or one of a newer version."""
    return msgspec.json.decode(data, type=Mute)


def decode_any_mute(data: bytes) -> AnyMute:
    """Raises `ValueError` if `data` is no mute, or one of a newer version."""
    fields = orjson.loads(data)
    if isinstance(fields, dict) and fields.get("v") == 2:
        return msgspec.convert(fields, StandingMute)
    return msgspec.convert(fields, Mute)
