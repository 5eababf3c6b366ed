"""A person's request to hear nothing for a while: of a run, of an incident, or of whatever matches.

Of the mutes with one `key` the latest stands, so one whose `until` has passed lifts the one before it.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import orjson

from runvitals.events import Key, Name
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange

_CONDITIONS = ("agent", "tool", "verdict", "labels", "check", "group")


class Mute(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With a `run_id` it covers that run's alarms, and no incident.

    Otherwise it covers all that meets every condition, future runs too. `check` and `group` name an incident.
    """

    v: Literal[1, 2, 3] = 3
    """Version 1 had only runs' mutes, and version 2 only the others."""
    until: float
    since: float = 0
    by: Name | None = None
    run_id: Key | None = None
    agent: Key | None = None
    tool: Key | None = None
    verdict: Key | None = None
    labels: dict[Key, Name] = {}
    check: Key | None = None
    group: Key | None = None

    def __post_init__(self) -> None:
        if (self.check is None) != (self.group is None):
            raise ValueError("an incident's mute needs both `check` and `group`")
        if self.run_id and self.conditions:
            raise ValueError("a run's mute needs no other condition")
        if not self.run_id and not self.conditions:
            raise ValueError("a standing mute needs an `agent`, a `tool`, a `verdict` or `labels`")

    @property
    def target(self) -> str:
        """The same for all mutes of one thing."""
        conditions = orjson.dumps([getattr(self, name) for name in _CONDITIONS], option=orjson.OPT_SORT_KEYS)
        return self.run_id or "standing-" + hashlib.sha256(conditions).hexdigest()[:24]

    @property
    def key(self) -> str:
        """Each person has a mute of their own, so that nobody cuts another's short."""
        if self.v < 3 or not self.by:
            return self.target
        return "mute-" + hashlib.sha256(orjson.dumps([self.target, self.by])).hexdigest()[:24]

    @property
    def conditions(self) -> dict[str, Any]:
        return {name: value for name in _CONDITIONS if (value := getattr(self, name))}

    def covers(self, change: VerdictChange) -> bool:
        if self.run_id:
            return change.run_id == self.run_id and not isinstance(change, Incident)
        return (
            self.agent in (None, change.agent)
            and self.verdict in (None, change.to)
            and self.labels.items() <= change.labels.items()
            and self.check in (None, change.check)
            and (self.group is None or (isinstance(change, Incident) and self.group == change.group))
            and (self.tool is None or self.tool in _tools_of(change))
        )


class Mutes:
    """The mutes that one reader knows of. It has no clock: discard those that have `expired`."""

    def __init__(self) -> None:
        self._of_runs: dict[str | None, dict[str, Mute]] = {}
        """By run and key. Those that reach beyond one run are under None."""

    def __iter__(self) -> Iterator[Mute]:
        return (mute for mutes in self._of_runs.values() for mute in mutes.values())

    def of_run(self, run_id: str | None) -> list[Mute]:
        """The longest first."""
        mutes = self._of_runs.get(run_id)
        return sorted(mutes.values(), key=lambda mute: -mute.until) if mutes else []

    def may_cover(self, run_id: str) -> bool:
        return run_id in self._of_runs or None in self._of_runs

    def add(self, mute: Mute) -> None:
        self._of_runs.setdefault(mute.run_id, {})[mute.key] = mute

    def discard(self, mute: Mute) -> None:
        mutes = self._of_runs.get(mute.run_id, {})
        if mutes.pop(mute.key, None) and not mutes:
            del self._of_runs[mute.run_id]

    def covering(self, change: VerdictChange) -> list[Mute]:
        """The longest first."""
        candidates = (
            mute for run_id in (change.run_id, None) for mute in self._of_runs.get(run_id, {}).values()
        )
        return sorted((mute for mute in candidates if mute.covers(change)), key=lambda mute: -mute.until)

    def ended_by(self, change: VerdictChange, late_s: float) -> list[Mute]:
        """A run's or an incident's mute ends with its next resolution, so that new trouble is heard."""
        if change.to != "resolved":
            return []
        # A reader that is catching up meets resolutions from before the mute. `late_s` is rounded down.
        resolved_at = parse_time(change.at) + late_s + 1
        return [
            one for one in self.covering(change) if (one.run_id or one.group) and resolved_at >= one.since
        ]

    def expired(self, now: float) -> list[Mute]:
        return [mute for mute in self if mute.until <= now]


def _tools_of(change: VerdictChange) -> list[object]:
    """The tool that it failed on, and those that it loops over."""
    looped = change.evidence.get("tools")
    return [change.evidence.get("tool"), *(looped if isinstance(looped, list) else ())]


def encode_mute(mute: Mute) -> bytes:
    return msgspec.json.encode(mute)


def decode_mute(data: bytes) -> Mute:
    """Raises `ValueError` if `data` is no mute, or one of a newer version."""
    return msgspec.json.decode(data, type=Mute)
