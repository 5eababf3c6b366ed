"""Which runs are asked about."""

import re
from dataclasses import dataclass

from runvitals.errors import RunvitalsError
from runvitals.streams.storage.terms import Term
from runvitals.times import LATEST_TIME

_UNIT_S = {"m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Question:
    """Both times are included. Without one, the span reaches as far as the history does."""

    since: float | None = None
    until: float | None = None
    agent: str | None = None
    labels: tuple[str, ...] = ()
    compare: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 <= (time or 0) <= LATEST_TIME for time in (self.since, self.until)):
            raise RunvitalsError("a time is out of range; epoch times are in seconds, not milliseconds")
        if self.since is not None and self.until is not None and self.since > self.until:
            raise RunvitalsError("since is after until")
        for label in (*self.labels, *self.compare):
            if "=" not in label:
                raise RunvitalsError(f"a label is KEY=VALUE, as in version=v2, and not {label!r}")
        keys = {label.partition("=")[0] for label in self.compare}
        # Values of two keys could share runs, and the intervals hold only for separate groups.
        if self.compare and (len(self.compare), len(set(self.compare)), len(keys)) != (2, 2, 1):
            raise RunvitalsError("compare takes two values of one label, as in version=v1 and version=v2")

    @property
    def terms(self) -> list[Term]:
        return ([("agent", self.agent)] if self.agent else []) + [("label", label) for label in self.labels]


def span_of(
    last: str | None, since: float | None, until: float | None, now: float
) -> tuple[float | None, float | None]:
    """`last`, such as `7d`, counts back from `until` or from now."""
    if last is None:
        return since, until
    if since is not None:
        raise RunvitalsError("last and since both say where the span begins; give one")
    parts = re.fullmatch(r"([0-9]{1,6}) ?([a-z]+)", last.strip().lower())
    if not parts or parts[2] not in _UNIT_S:
        raise RunvitalsError("last: expected a whole number of m, h, d or w, as in 24h")
    end = now if until is None else until
    return max(0, end - int(parts[1]) * _UNIT_S[parts[2]]), end
