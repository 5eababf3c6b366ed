"""What the demo prints. Every verdict in it came back from the server."""

import time
from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from runvitals.streams.demo.scene import Scene
from runvitals.streams.terminal import SEVERITY_STYLE, counted, stdout
from runvitals.tables.verdicts.writing import needs_a_person
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange

# Steps on the way to a verdict, and those that another check says better.
_UNREMARKABLE = {"uncertain", "ended", "complete", "verifying", "pending", "accepted", "running"}


class Board:
    """The verdicts that stand, for each scene's run or group."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._scenes = scenes
        self._standing: dict[str, dict[str, VerdictChange]] = {scene.name: {} for scene in scenes}
        self._name_width = max(map(len, self._standing))
        self._began_at = time.monotonic()

    def note(self, change: VerdictChange) -> Text | None:
        """Returns the line to print, if the change is news."""
        checks = self._standing.get(_name(change))
        if checks is None:  # One of an incident's runs, or someone's own agent that has found the server.
            return None
        checks.pop(change.check, None)
        if change.to in _UNREMARKABLE or (change.to == "finished" and "effect" in checks):
            return None
        checks[change.check] = change
        if change.to == "working" or (change.to, change.check) == ("waiting", "loop"):
            return None
        return self._line(change)

    @property
    def awaits_incidents(self) -> bool:
        return any(
            scene.is_incident and not isinstance(self._worst(scene), Incident) for scene in self._scenes
        )

    def table(self) -> RenderableType:
        table = Table(
            "Run or tool", "What it does", "Verdict", "Needs you", box=box.SIMPLE_HEAD, pad_edge=False
        )
        for scene in self._scenes:
            if worst := self._worst(scene):
                needed = needs_a_person(worst.severity)
                answer = Text(worst.severity, SEVERITY_STYLE[worst.severity]) if needed else Text("no", "dim")
                table.add_row(Text(scene.name, "bold"), scene.story, _verdict(worst), answer)
            else:
                table.add_row(scene.name, scene.story, "", "", style="dim")
        return table

    def summary(self) -> RenderableType:
        needed = sum(needs_a_person(worst.severity) for worst in map(self._worst, self._scenes) if worst)
        return Group(
            self.table(),
            Text(f"{needed} of {counted(len(self._scenes), 'case')} need you.", "bold"),
            Text("The monitor saw digests and short names: no prompt, argument or result."),
            Text("To watch your own agent, start `runvitals serve` and see docs/python.md."),
        )

    def _line(self, change: VerdictChange) -> Text:
        seconds = f"{time.monotonic() - self._began_at:2.0f} s  "
        head = Text.assemble((seconds, "dim"), (f"{_name(change):{self._name_width}}  ", "bold"))
        said = Text.assemble(_verdict(change), ": ", change.reason)
        if needs_a_person(change.severity):
            said.append(f"\n-> {change.next_action}", "dim")
        lines = said.wrap(stdout, max(20, stdout.width - len(head)))
        for line in lines:
            line.rstrip()
        return head + Text("\n" + " " * len(head)).join(lines)

    def _worst(self, scene: Scene) -> VerdictChange | None:
        """Of equals, the latest."""
        standing = reversed(self._standing[scene.name].values())
        return max(standing, key=lambda change: SEVERITY_RANK[change.severity], default=None)


def _name(change: VerdictChange) -> str:
    return change.group if isinstance(change, Incident) else change.run_id


def _verdict(change: VerdictChange) -> Text:
    return Text(change.to, SEVERITY_STYLE[change.severity])
