"""What every check of a group has in common."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar

from msgspec import Struct

from runvitals.tables.across.signals import NO_RUN, RunName
from runvitals.tables.checks import Finding
from runvitals.tables.clock import Clock
from runvitals.tables.policy import Rules

MAX_NAMED_RUNS = 20


class GroupWatch(Struct, array_like=True, tag=True, gc=False):
    """One check's state for one group. Fields are stored by position: add new ones last, with a default."""

    each_member_is_news: ClassVar[bool] = False
    run: RunName = NO_RUN
    """The run to open first."""

    def note(self, signal: Any, rules: Rules) -> list[str] | None:
        """Returns the runs that have joined its trouble, or added to it."""
        raise NotImplementedError

    def row(self, clock: Clock, rules: Rules) -> str | None:
        """The trouble that holds, if any. Asking the clock sets the timer."""
        raise NotImplementedError

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        raise NotImplementedError

    def gains(self, joined: list[str], opens: bool) -> list[str]:
        """Those that the incident gains: all that are known, if it `opens`."""
        return joined or [self.run.run_id] * opens

    def root_run(self, group: str) -> str | None:
        return None

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        """The reason, and the figures that have changed since the trouble began."""
        raise NotImplementedError

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        """When a quiet group has nothing left to watch."""
        raise NotImplementedError

    def resolve(self, clock: Clock, rules: Rules) -> None:
        """Drop what a person has dealt with, so that new trouble can show."""


def concerned(run_ids: Iterable[str], count: int) -> dict[str, Any]:
    return {"runs": count, "run_ids": list(islice(run_ids, MAX_NAMED_RUNS))}
