"""Asks runs' guards to stop them, or to pass their models a note."""

import uuid
from collections.abc import Iterable
from typing import Any, Literal

from aiohttp import web

from runvitals.events import Key, Note, Order
from runvitals.streams.server.api import queries
from runvitals.streams.server.api.actions import Acting, Selection, author_of, clock_of, new_id
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.storage.incidents import members
from runvitals.streams.storage.runs import listed_runs, select_runs
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import RunSummary


class OrderRequest(Selection, kw_only=True):
    action: Literal["stop", "note"]
    note: Note | None = None
    chain: Key | None = None


class OrderingApi(Acting):
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/orders", self._order)]

    async def _order(self, request: web.Request) -> web.Response:
        asked = await queries.read_json(request, OrderRequest)
        by, order_id = author_of(request, asked.by), uuid.uuid4().hex[:16]
        if asked.action == "note" and not (asked.note or "").strip():
            raise Refusal(400, "note: missing")
        live = [run.run_id for run in await self._runs_to_order(asked) if not run.ended]
        clocks = await self._view.query(
            lambda store: {run_id: clock_of(store, run_id) for run_id in live if _obeys(store, run_id)}
        )
        if clocks:
            said: dict[str, Any] = {"order_id": order_id, "action": asked.action, "note": asked.note or None}
            await self._record(by, "order", clocks, asked.incidents or (), chain=asked.chain, **said)
            await self._backend.ingest(
                [Order(run_id=run_id, ts=ts, id=new_id(), by=by, **said) for run_id, ts in clocks.items()]
            )
        return json_answer({"order_id": order_id, "runs": len(clocks), "not_remote": len(live) - len(clocks)})

    async def _runs_to_order(self, asked: OrderRequest) -> Iterable[RunSummary]:
        if chain := asked.chain:
            asked.refuse_beside("chain")
            # A chain may go by the id of its root, which is then no member of it.
            wanted = queries.run_filter([("chain", chain)])
            runs = await self._view.query(
                lambda store: listed_runs(store, [chain]) + select_runs(store, wanted)
            )
        elif asked.incidents is not None:
            episodes = await asked.episodes(self._view)
            runs = await self._view.query(
                lambda store: [run for one in episodes for run in members(store, one)]
            )
        else:
            runs = await asked.listed_runs(self._view)
        return {run.run_id: run for run in runs}.values()


def _obeys(store: Store, run_id: str) -> bool:
    run = store.saved_run(run_id, up_to_date=True)
    return bool(run and run.identity.remote)
