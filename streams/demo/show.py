"""Runs the demo from start to end. Every verdict that it prints came back from the server."""

import asyncio
import os
import sys
import threading
import time
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from rich import box
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from runvitals import Client, RunvitalsError, Subscriber
from runvitals.amounts import counted
from runvitals.streams.demo.scenes import LASTS_S, SCENES, Props, Scene
from runvitals.streams.server.app import Server, ServerSettings, open_server
from runvitals.streams.terminal import SEVERITY_STYLE, stdout
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange, needs_a_person

# Steps on the way to a verdict, and those that another check says better.
_UNREMARKABLE = {"uncertain", "ended", "complete", "verifying", "pending", "accepted", "running"}

FLUSH_S = 30
INCIDENTS_S = 15


class Board:
    """The verdicts that stand, for each scene's run or group."""

    def __init__(self) -> None:
        self._standing: dict[str, dict[str, VerdictChange]] = {scene.name: {} for scene in SCENES}
        self._name_width = max(map(len, self._standing))
        self._began_at = time.monotonic()

    def note(self, change: VerdictChange) -> Text | None:
        """Returns the line to print, if the change is news."""
        checks = self._standing.get(_name(change))
        if checks is None:  # One of an incident's runs, or someone's own agent that has found the server.
            return None
        checks.pop(change.check, None)
        is_troubled = any(needs_a_person(other.severity) for other in checks.values())
        if change.to in _UNREMARKABLE or (change.to == "finished" and is_troubled):
            return None
        checks[change.check] = change
        if change.to == "working" or (change.to, change.check) == ("waiting", "loop"):
            return None
        said = Text.assemble(_verdict(change), ": ", change.reason)
        if needs_a_person(change.severity):
            said.append(f"\n-> {change.next_action}", "dim")
        return self._line(_name(change), said)

    @property
    def awaits_incidents(self) -> bool:
        return any(scene.is_incident and not isinstance(self._worst(scene), Incident) for scene in SCENES)

    def table(self) -> RenderableType:
        table = Table(
            "Run or tool", "What it does", "Verdict", "Needs you", box=box.SIMPLE_HEAD, pad_edge=False
        )
        for scene in SCENES:
            if worst := self._worst(scene):
                needed = needs_a_person(worst.severity)
                answer = Text(worst.severity, SEVERITY_STYLE[worst.severity]) if needed else Text("no", "dim")
                table.add_row(Text(scene.name, "bold"), scene.story, _verdict(worst), answer)
            else:
                table.add_row(scene.name, scene.story, "", "", style="dim")
        return table

    def summary(self) -> RenderableType:
        needed = sum(needs_a_person(worst.severity) for worst in map(self._worst, SCENES) if worst)
        return Group(
            self.table(),
            Text(f"{needed} of {counted(len(SCENES), 'case')} need you.", "bold"),
            Text("The monitor saw digests and short names: no prompt, argument or result."),
            Text("To watch your own agent, start `runvitals serve` and see docs/python.md."),
        )

    def tell_of_hold(self, name: str, answer: str) -> None:
        stdout.print(self._line(name, Text.assemble(("held", "bold"), ": the model is told: ", answer)))

    def _line(self, name: str, said: Text) -> Text:
        seconds = f"{time.monotonic() - self._began_at:2.0f} s  "
        head = Text.assemble((seconds, "dim"), (f"{name:{self._name_width}}  ", "bold"))
        lines = said.wrap(stdout, max(20, stdout.width - len(head)))
        for line in lines:
            line.rstrip()
        return head + Text("\n" + " " * len(head)).join(lines)

    def _worst(self, scene: Scene) -> VerdictChange | None:
        """The worst alarm, else the latest verdict."""
        standing = reversed(self._standing[scene.name].values())
        return max(
            standing, key=lambda one: needs_a_person(one.severity) * SEVERITY_RANK[one.severity], default=None
        )


def _name(change: VerdictChange) -> str:
    return change.group if isinstance(change, Incident) else change.run_id


def _verdict(change: VerdictChange) -> Text:
    return Text(change.to, SEVERITY_STYLE[change.severity])


async def show(port: int, speed: float, keep: bool) -> None:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="runvitals-demo-")))
        server = await _open_server(stack, folder / "server", port)
        client = Client(server.url)
        stack.push_async_callback(asyncio.to_thread, client.close)
        board = Board()
        cast = [Props(scene, client, folder, speed, board.tell_of_hold) for scene in SCENES]

        stdout.print(
            Text(f"Simulated agents act out {len(cast)} cases, in about {LASTS_S / speed:.0f} s.", "bold")
        )
        stdout.print("They report through the real client, and the default policy judges them.")
        stdout.print("Watch them live at", _link(server.url), end="\n\n")
        async with Subscriber(server.url) as verdicts:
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
