"""One process of the fleet: `python fleet_agent.py NAME` makes 50 runs at once, some with a planted fault."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import runvitals

RUNS = 50
BACKOFF = runvitals.RetryPolicy("backoff", errors=OSError, max_attempts=8, interval_s=0.01)


@runvitals.tool
async def read(page):
    await asyncio.sleep(0.001)
    return f"the rows that stand on page {page}"


@runvitals.tool(retry=BACKOFF)
def refused():
    raise ConnectionRefusedError


async def paginates(run):
    for page in range(15):
        await read(page)


async def backs_off(run):
    for attempt in range(1, 7):
        with suppress(OSError):
            refused()
        await asyncio.sleep(BACKOFF.delay_s(attempt))


async def asks(run):
    with run.approval("finance", timeout_s=600, resume_token=run.id):
        for _ in range(8):
            await read("approvals")


async def delegates(run):
    async def helper(number):
        async with run.child("helper", run_id=f"{run.id}/{number}"):
            await read(number)

    await asyncio.gather(*map(helper, range(6)))


async def pays(run, charges=1):
    effect = runvitals.Effect(runvitals.ReceiptStore("receipts.db"), run.id, {}, runvitals.Provider())
    await effect.perform_async(lambda effect: None, lambda effect: runvitals.Probe(charges))


async def loops(run):
    for _ in range(5):
        await read(1)


async def pays_twice(run):
    await pays(run, charges=2)


async def crashes(run):
    refused()


async def hits_its_cap(run):
    run.stop("step_cap")


async def asks_nobody(run):
    run.stop("approval")


async def delivers_nothing(run):
    Path(run.id).unlink()


async def overruns(run):
    await asyncio.sleep(run.remaining_s + 0.01)


HEALTHY = [paginates, backs_off, asks, delegates, pays]
FAULTS = {
    loops: "stuck_loop",
    pays_twice: "duplicate_effect",
    crashes: "failed",
    hits_its_cap: "bounded_stop",
    asks_nobody: "waiting_unrouted",
    delivers_nothing: "false_complete",
    overruns: "deadline_exceeded",
}
SCRIPTS = [*FAULTS, *HEALTHY * RUNS][:RUNS]


async def act(client, run_id, script):
    timeout_s = 0.2 if script is overruns else 3600
    with suppress(ConnectionRefusedError):
        async with client.run(run_id=run_id, timeout_s=timeout_s, outcome=runvitals.FileCheck(run_id)) as run:
            Path(run_id).write_text("the deliverable")
            await script(run)


async def main(name):
    client = runvitals.Client(exit_flush_s=80)
    await asyncio.gather(*(act(client, f"{name}-{number}", script) for number, script in enumerate(SCRIPTS)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
