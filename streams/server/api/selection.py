"""What a resolution or a mute applies to."""

from typing import Annotated

import msgspec

from runvitals.events import Key
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.view.incidents import IncidentKey
from runvitals.streams.server.view.summary import RunSummary
from runvitals.streams.server.view.view import View


class Selection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    by: Key
    runs: list[str] | None = None
    filter: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] | None = None
    incidents: list[str] | None = None

    def incident_keys(self) -> list[IncidentKey]:
        if self.runs is not None or self.filter is not None:
            raise Refusal(400, "`incidents` goes with no `runs` or `filter`")
        return [queries.incident_key(name) for name in dict.fromkeys(self.incidents or ())]

    def listed_runs(self, view: View) -> list[RunSummary]:
        listed = view.index.runs
        if self.runs is not None and self.filter is None:
            return [listed[run_id] for run_id in dict.fromkeys(self.runs) if run_id in listed]
        if self.filter is not None and self.runs is None:
            pairs = (
                (name, value)
                for name, values in self.filter.items()
                for value in ([values] if isinstance(values, str) else values)
            )
            return view.index.select(queries.run_filter(pairs, view))
        raise Refusal(400, "give either `runs` or `filter`, or else `incidents`")
