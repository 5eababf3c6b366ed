"""The mutes that are in force."""

from collections.abc import Iterator
from typing import Any

from runvitals.streams.records.mutes import AnyMute, Mute, StandingMute, is_ended_by
from runvitals.streams.server.storage.store import StoredVerdict
from runvitals.times import format_time
from runvitals.verdicts import Incident, VerdictChange


class Mutes:
    def __init__(self) -> None:
        self.of_runs: dict[str, Mute] = {}
        self.standing: dict[str, StandingMute] = {}
        """Those of incidents too."""

    def __iter__(self) -> Iterator[AnyMute]:
        yield from self.standing.values()
        yield from self.of_runs.values()

    def __len__(self) -> int:
        return len(self.standing) + len(self.of_runs)

    def add(self, mute: AnyMute) -> None:
        if isinstance(mute, Mute):
            self.of_runs[mute.key] = mute
        else:
            self.standing[mute.key] = mute

    def discard(self, mute: AnyMute) -> None:
        (self.of_runs if isinstance(mute, Mute) else self.standing).pop(mute.key, None)

    def covering(self, change: VerdictChange) -> AnyMute | None:
        return next((mute for mute in self._candidates(change) if mute.covers(change)), None)

    def ended_by(self, stored: StoredVerdict) -> list[AnyMute]:
        change = stored.change
        if change.to != "resolved":
            return []
        return [mute for mute in self._candidates(change) if is_ended_by(mute, change, stored.late_s)]

    def _candidates(self, change: VerdictChange) -> list[AnyMute]:
        own = None if isinstance(change, Incident) else self.of_runs.get(change.run_id)
        return [*([own] if own else []), *self.standing.values()]


def describe_mute(mute: AnyMute) -> dict[str, Any]:
    """Only a mute that reaches beyond one run has `covers`."""
    described: dict[str, Any] = {"until": format_time(mute.until), "by": mute.by}
    if isinstance(mute, StandingMute):
        names = ("agent", "tool", "verdict", "labels", "check", "group")
        described["covers"] = {name: getattr(mute, name) for name in names if getattr(mute, name)}
    return described
