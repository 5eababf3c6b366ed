"""The simulated agents, timed so that their verdicts arrive one after another."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from runvitals import (
    Client,
    FileCheck,
    Guard,
    RetryPolicy,
    Run,
    RunOptions,
)
from runvitals.tables.policy import DEFAULT_POLICY

LASTS_S = 30


class Scene(NamedTuple):
    name: str
    """The id of its run, or the group of its incident."""
    agent: str
    team: str
    story: str
    begins_at_s: float
    act: Callable[["Props"], Coroutine[Any, Any, None]]
    is_incident: bool = False


@dataclass
class Props:
    """Times in a scene are at normal speed; `pause` and `call` bring them to the demo's."""

    scene: Scene
    client: Client
    folder: Path
    speed: float
    tell_of_hold: Callable[[str, str], None]
    runs: list[Run] = field(default_factory=list)
    """Held, so that a run left open goes on sending heartbeats."""

    def start(self, **options: Unpack[RunOptions]) -> Run:
        options.setdefault("run_id", self.scene.name)
        options["labels"] = {"team": self.scene.team}
        self.runs.append(self.client.run(self.scene.agent, **options))
        return self.runs[-1]

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speed)

    async def call(
        self, run: Run, tool: str, argument: object, seconds: float, result: object, progress: object = None
    ) -> str | None:
        """A tool call that takes this long, and then returns or raises `result`. Returns a guard's answer."""
        call = run.call(tool, {"input": argument}, may_hold=True)
        if call.held:
            self.tell_of_hold(self.scene.name, call.held)
            return call.held
        await self.pause(seconds)
        if isinstance(result, Exception):
            call.fail(result)
            raise result
        call.finish(result, progress=progress)
        return None

    async def play(self) -> None:
        await self.pause(self.scene.begins_at_s)
        await self.scene.act(self)


async def _paginate(props: Props) -> None:
    catalog, products = props.folder / "catalog.json", list[str]()
    outcome = FileCheck(catalog, type="json")
    async with props.start(task_class="sync", timeout_s=120, estimate_s=15, outcome=outcome) as run:
        for cursor in range(14):
            page = [f"sku-{cursor}-{number}" for number in range(50)]
            products += page
            await props.call(run, "list_products", cursor, 0.7, page, progress=len(products))
        catalog.write_text(json.dumps(products))


async def _back_off(props: Props) -> None:
    policy = RetryPolicy("rate-limit", errors="RateLimited", max_attempts=6, interval_s=0.8 / props.speed)
    async with props.start(task_class="sync", timeout_s=120, estimate_s=20) as run:
        for attempt in range(1, 5):
            run.call("fetch_rates", "EUR", retry=policy).fail("429", error_class="RateLimited")
            await asyncio.sleep(policy.delay_s(attempt))
        run.call("fetch_rates", "EUR", retry=policy).finish({"EUR": 1.08})


async def _await_approval(props: Props) -> None:
    async with props.start(task_class="refund") as run:
        await props.call(run, "draft_refund", 5120, 0.6, {"amount": 4200, "needs": "a manager's approval"})
        with run.approval("finance-oncall", timeout_s=900, resume_token="thread-5120"):
            await props.pause(13)
        await props.call(run, "notify_customer", 5120, 0.6, "Told the customer that the refund is approved.")


async def _go_in_circles(props: Props) -> None:
    """It never stops, so the page shows it live."""
    run = props.start(task_class="answer", timeout_s=1800, estimate_s=60, max_steps=500)
    titles, page = ["Returns and exchanges", "Shipping abroad"], "For gift cards, see our refund policy."
    await props.call(run, "read_page", "Ticket 8841", 0.7, page)
    for _ in range(12):
        await props.call(run, "search_docs", "refund policy for gift cards", 0.7, titles)
        await props.call(run, "read_page", titles[0], 0.7, page)


async def _export_slowly(props: Props) -> None:
    """Of its 40 chunks, the demo has time for 19."""
    speed = props.speed
    run = props.start(task_class="export", timeout_s=22 / speed, estimate_s=12 / speed, margin_s=2 / speed)
    for done in range(1, 20):
        seconds = 0.3 if done <= 6 else 1.7  # The warehouse slows down.
        await props.call(run, "export_chunk", done, seconds, done * 25_000, progress=done)
        run.progress(estimate_s=(40 - done) * seconds / speed)


async def _refund(props: Props, guard: Guard | None = None) -> None:
    """A refund goes through while its reply is lost, and the model tries again. Nothing is declared."""
    order = props.scene.name
    async with props.start(task_class="refund", guard=guard) as run:
        await props.call(run, "read_order", order, 0.6, {"order": order, "amount": 12_900})
        with suppress(TimeoutError):
            await props.call(run, "refund_order", order, 1.5, TimeoutError())
        await props.pause(1)
        if await props.call(run, "refund_order", order, 1.5, "Refund re_2 is on its way."):
            await props.call(run, "list_refunds", order, 1, [{"id": "re_1", "amount": 12_900}])


async def _refund_under_a_guard(props: Props) -> None:
    await _refund(props, Guard(DEFAULT_POLICY))


async def _claim_success(props: Props) -> None:
    report, quarters = props.folder / "board-report.pdf", ["Q1", "Q2", "Q3"]
    async with props.start(task_class="report", outcome=FileCheck(report, type="pdf")) as run:
        for quarter in quarters:
            await props.call(run, "query_sales", quarter, 1.5, {"quarter": quarter, "revenue": 1_840_000})
        await props.call(run, "render_pdf", quarters, 2, f"Saved {report.name} with 3 quarters.")
        report.touch()


async def _share_a_dead_tool(props: Props) -> None:
    async def quote(parcel: int) -> None:
        await props.pause(0.4 * parcel)
        with suppress(ConnectionError), props.start(run_id=f"quote-{parcel + 1}", task_class="quote") as run:
            with suppress(ConnectionError):
                await props.call(run, "carrier_rates", parcel, 0.4, ConnectionError())
            await props.call(run, "carrier_rates", parcel, 0.4, ConnectionError())

    await asyncio.gather(*map(quote, range(12)))


async def _respawn(props: Props) -> None:
    """It goes on hoping, so the page shows it live. Five failures of one tool would be an outage too."""
    supervisor = props.start(task_class="release")
    for attempt in range(1, 5):
        with suppress(PermissionError), supervisor.child("migrator", run_id=f"migrate-{attempt}") as run:
            await props.call(run, "apply_migration", "add-invoice-index", 0.9, PermissionError())


SCENES = (
    Scene("catalog-sync", "importer", "data", "calls one tool for 14 pages", 0, _paginate),
    Scene("fx-rates", "importer", "data", "backs off from a rate limit", 1, _back_off),
    Scene("big-refund", "support", "support", "waits for an approval", 1.5, _await_approval),
    Scene("ticket-8841", "researcher", "support", "searches, reads, searches", 0, _go_in_circles),
    Scene("nightly-export", "exporter", "data", "advances, but too slowly", 4, _export_slowly),
    Scene("order-1042", "checkout", "billing", "retries a timed-out refund", 8, _refund),
    Scene("order-1043", "checkout", "billing", "the same, but a guard holds it", 14, _refund_under_a_guard),
    Scene("board-report", "analyst", "finance", "says the PDF is saved", 16, _claim_success),
    Scene("carrier_rates", "shipping", "billing", "is down, and 12 runs fail", 19, _share_a_dead_tool, True),
    Scene("release-77", "supervisor", "data", "restarts a doomed child", 23, _respawn, True),
)
