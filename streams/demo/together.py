"""Trouble that no single run shows."""

import asyncio
from contextlib import suppress

from runvitals import tool
from runvitals.streams.demo.scene import Props

QUOTES = 12
TRIES = 2
CHILDREN = 4  # five failures of one tool would be an outage too


async def share_a_dead_tool(props: Props) -> None:
    @tool
    async def carrier_rates(parcel: int) -> list[float]:
        await props.pause(0.4)
        raise ConnectionError("the carrier's API does not answer")

    async def quote(parcel: int) -> None:
        await props.pause(0.4 * parcel)
        with suppress(ConnectionError):
            async with props.start(run_id=f"quote-{parcel + 1}", task_class="quote"):
                for _ in range(TRIES - 1):
                    with suppress(ConnectionError):
                        await carrier_rates(parcel)
                await carrier_rates(parcel)

    await asyncio.gather(*map(quote, range(QUOTES)))


async def respawn(props: Props) -> None:
    @tool
    async def apply_migration(name: str) -> None:
        await props.pause(0.9)
        raise PermissionError(name)

    with props.start(task_class="release").active():  # It goes on hoping, so the page shows it live.
        for attempt in range(1, CHILDREN + 1):
            with suppress(PermissionError):
                async with props.client.run("migrator", run_id=f"migrate-{attempt}"):
                    await apply_migration("add-invoice-index")
