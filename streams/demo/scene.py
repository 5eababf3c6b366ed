"""What a simulated agent is, and what it is given."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from runvitals import Client, Run, RunOptions


@dataclass(frozen=True)
class Scene:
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
    """Times in a scene are at normal speed; `scaled` and `pause` bring them to the demo's."""

    scene: Scene
    client: Client
    folder: Path
    speed: float
    runs: list[Run] = field(default_factory=list)
    """Held, so that a run left open goes on sending heartbeats."""

    def start(self, **options: Unpack[RunOptions]) -> Run:
        options.setdefault("run_id", self.scene.name)
        options["labels"] = {"team": self.scene.team}
        self.runs.append(self.client.run(self.scene.agent, **options))
        return self.runs[-1]

    def scaled(self, seconds: float) -> float:
        return seconds / self.speed

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(self.scaled(seconds))

    async def play(self) -> None:
        await self.pause(self.scene.begins_at_s)
        await self.scene.act(self)
