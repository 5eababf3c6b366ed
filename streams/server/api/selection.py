"""What a resolution or a mute applies to."""

from functools import partial
from typing import Annotated

import msgspec

from runvitals.events import Key
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.answers import Refusal
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.incidents import Episode, IncidentKey, find_episode
from runvitals.streams.storage.runs import listed_runs, select_runs
from runvitals.streams.storage.summary import RunSummary


class Selection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    by: Key
    runs: list[str] | None = None
    filter: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] | None = None
    incidents: list[str] | None = None

    def incident_keys(self) -> list[IncidentKey]:
        if self.runs is not None or self.filter is not None:
            raise Refusal(400, "`incidents` goes with no `runs` or `filter`")
        return [queries.incident_key(name) for name in dict.fromkeys(self.incidents or ())]

    async def open_incidents(self, view: View) -> list[Episode]:
        keys = self.incident_keys()
        found = await view.query(lambda store: [find_episode(store, key) for key in keys])
        return [episode for episode in found if episode and episode.state != "closed"]

    async def listed_runs(self, view: View) -> list[RunSummary]:
        if self.runs is not None and self.filter is None:
            return await view.query(partial(listed_runs, run_ids=self.runs))
        if self.filter is not None and self.runs is None:
            pairs = (
                (name, value)
                for name, values in self.filter.items()
                for value in ([values] if isinstance(values, str) else values)
            )
            return await view.query(partial(select_runs, wanted=queries.run_filter(pairs)))
        raise Refusal(400, "give either `runs` or `filter`, or else `incidents`")
