"""Runs the demo from start to end."""

import asyncio
import os
import sys
import threading
import time
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Group
from rich.live import Live
from rich.text import Text

from runvitals import Client, RunvitalsError, Subscriber
from runvitals.streams.demo.cast import LASTS_S, SCENES
from runvitals.streams.demo.display import Board
from runvitals.streams.demo.scene import Props
from runvitals.streams.server.app import Server, ServerSettings, open_server
from runvitals.streams.terminal import stdout

FLUSH_S = 30
INCIDENTS_S = 15


async def show(port: int, speed: float, keep: bool) -> None:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="runvitals-demo-")))
        server = await _open_server(stack, folder / "server", port)
        client = Client(server.url)
        stack.push_async_callback(asyncio.to_thread, client.close)
        cast = [Props(scene, client, folder, speed) for scene in SCENES]

        stdout.print(
            Text(f"Simulated agents act out {len(cast)} cases, in about {LASTS_S / speed:.0f} s.", "bold")
        )
        stdout.print("They report through the real client, and the default policy judges them.")
        stdout.print("Watch them live at", _link(server.url), end="\n\n")
        board = Board(SCENES)
        async with Subscriber(server.url, incidents=True) as verdicts:
            await _follow(verdicts, board, server.url, asyncio.create_task(_play(cast, client, board)))
        stdout.print(board.summary(), soft_wrap=False)
        if keep:
            await _linger(server.url)


async def _open_server(stack: AsyncExitStack, data: Path, port: int) -> Server:
    try:
        return await stack.enter_async_context(open_server(ServerSettings(data=data, port=port)))
    except RunvitalsError:
        server = await stack.enter_async_context(open_server(ServerSettings(data=data, port=0)))
    stdout.print(f"Port {port} is not free, so the demo uses another.", style="dim")
    return server


async def _play(cast: list[Props], client: Client, board: Board) -> None:
    await asyncio.gather(*(props.play() for props in cast))
    if not await asyncio.to_thread(client.flush, FLUSH_S):
        raise RunvitalsError("the demo's server stopped taking events")
    # Runs are judged together a moment after each is judged alone.
    give_up_at = time.monotonic() + INCIDENTS_S
    while board.awaits_incidents and time.monotonic() < give_up_at:
        await asyncio.sleep(0.1)


async def _follow(verdicts: Subscriber, board: Board, url: str, playing: asyncio.Task[None]) -> None:
    """Until the agents are done, and every verdict that they caused is shown."""
    footer = Text.assemble(" Live page: ", _link(url))
    live = Live(
        console=stdout,
        get_renderable=lambda: Group(board.table(), footer),
        transient=True,
        auto_refresh=False,
    )
    try:
        with live if stdout.is_terminal else nullcontext():
            while True:
                was_done = playing.done()
                changes = await asyncio.to_thread(verdicts.poll, 0.2)
                for line in filter(None, map(board.note, changes)):
                    stdout.print(line)
                if changes:
                    live.refresh()
                elif was_done:
                    return playing.result()
    finally:
        playing.cancel()


async def _linger(url: str) -> None:
    loop, over = asyncio.get_running_loop(), asyncio.Event()

    def await_enter() -> None:
        os.read(sys.stdin.fileno(), 4096)  # `input` would hold a lock that the interpreter needs at exit.
        loop.call_soon_threadsafe(over.set)

    if sys.stdin.isatty():
        threading.Thread(target=await_enter, daemon=True).start()
    key = "Enter" if sys.stdin.isatty() else "Ctrl-C"
    stdout.print("\nThe page stays up at", _link(url), f"until you press {key}.")
    await over.wait()


def _link(url: str) -> Text:
    return Text(url, f"underline link {url}")
