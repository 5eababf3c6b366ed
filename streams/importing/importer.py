"""What the importers share: their interface, the file in hand, and the account of what was not read."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from runvitals.digests import Digester
from runvitals.errors import InvalidEvent
from runvitals.messages.parts import dig
from runvitals.streams.log import Item, Rejection
from runvitals.times import LATEST_TIME

HELP = "docs/importing.md lists the formats"

# Sets of fields that tell other programs' records apart.
_MARKS = {
    "runvitals verdicts, which are its output; give it the events": "run_id check to seq",
    "a coding agent's hook payloads; `runvitals hook` takes those": "hook_event_name",
    "OTLP logs; export traces": "resourceLogs",
    "OTLP metrics; export traces": "resourceMetrics",
    "OpenTelemetry's console output; export OTLP JSON": "context parent_id start_time attributes",
    "Jaeger traces; export OTLP JSON": "traceID spans | data total limit offset",
    "Zipkin spans; export OTLP JSON": "traceId localEndpoint",
    "LangSmith runs": "run_type inputs",
    "OpenAI Agents traces": "span_data | workflow_name object",
    "OpenHands events": "source action args | source observation extras | source kind llm_message",
    "a SWE-agent trajectory": "trajectory history",
    "ShareGPT conversations": "conversations | from value",
    "an Inspect log": "eval samples",
    "a ChatGPT export": "mapping current_node",
    "a Claude.ai export": "chat_messages",
    "AutoGen messages": "source models_usage",
    "Cline's interface messages; give it api_conversation_history.json": "ts say | ts ask",
    "the output of `codex exec --json`; give it the rollout in ~/.codex/sessions": "type thread_id",
    "Gemini CLI's output; give it the session in ~/.gemini/tmp": "type session_id model timestamp",
}
# These share fields with formats that are read, so a file's first value decides for all of it.
_LOOK_ALIKES = {
    "a Qwen Code session, not Claude Code's": "sessionId message.parts | sessionId systemPayload",
    "a Droid session, not Claude Code's": "type=session_start id",
    "a pi session, not Claude Code's": "type=session id cwd",
    "Langfuse traces, not OTLP's": "observations projectId | trace observations | id htmlPath "
    "| id bookmarked | id traceId startTime type | id trace_id start_time type | traceId parentObservationId",
}
_INDEX = re.compile(r"\[\d+\]")


def likely_format(value: object, marks: dict[str, str] = _MARKS | _LOOK_ALIKES) -> str | None:
    def has(mark: str) -> bool:
        path, _, wanted = mark.partition("=")
        *owners, name = path.split(".")
        owner = dig(value, *owners)
        return isinstance(owner, dict) and name in owner and wanted in ("", owner[name])

    named = ((name, fields) for name, choices in marks.items() for fields in choices.split("|"))
    return next((name for name, fields in named if all(map(has, fields.split()))), None)


def look_alike(value: object) -> str | None:
    page = dig(value, "data")  # as an API lists them
    return likely_format(page[0] if page and isinstance(page, list) else value, _LOOK_ALIKES)


class UnreadKinds:
    """What no importer read, told once for each kind, at its first place: silence would look like health."""

    _MOST_KINDS = 20

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[str, int]] = {}
        self._told: set[str] = set()

    def add(self, rejection: Rejection) -> None:
        problem = rejection.problem
        if problem not in self._kinds and len(self._kinds) + len(self._told) >= self._MOST_KINDS:
            problem = "further content was not read"
        if not self._told & {problem, rejection.problem}:
            place, before = self._kinds.get(problem, (rejection.place, 0))
            self._kinds[problem] = place, before + 1

    def drain(self) -> Iterator[Rejection]:
        kinds, self._kinds = self._kinds, {}
        self._told.update(kinds)
        for problem, (place, count) in kinds.items():
            yield Rejection(place, problem if count == 1 else f"{problem} (here and {count - 1:,} more)")


@dataclass
class Origin:
    """The file that is being read, and how far."""

    name: str
    run_name: str
    """For runs that have no id."""
    digester: Digester
    live: bool = False
    """It is still being written, so no event waits."""
    numbers_events: bool = False
    """Events and spans get ids as a transcript's do, so that they can be sent twice."""
    unread: UnreadKinds = field(default_factory=UnreadKinds)
    untimed_runs: Counter[int] = field(default_factory=Counter)
    """These two are shared by the files of one command."""
    real_tools: set[str] = field(default_factory=set)
    """Names that no model made up."""
    format: str = "JSON"
    line: int = 0
    array: int = 0
    _unnamed_runs: int = 0

    def when(self, run_id: str, ts: float) -> tuple[str, float]:
        """Tells conversations under one run id apart: by their time or, with no clock, by their order."""
        if not ts:
            self.untimed_runs[hash(run_id)] += 1
        return run_id, ts or self.untimed_runs[hash(run_id)]

    def rejection(self, problem: object) -> Rejection:
        return Rejection(f"{self.name}:{self.line}", str(problem))

    def read_each(
        self, values: Iterable[tuple[int, Any]], path: str, read: Callable[[Any, str], None]
    ) -> list[Item]:
        """A transcript's numbered messages. A bad one costs no other, and a recurring fault is told once."""
        kinds: dict[str, list[InvalidEvent]] = {}
        for number, value in values:
            try:
                read(value, f"{path}[{number}]")
            except InvalidEvent as fault:
                kinds.setdefault(_INDEX.sub("", str(fault)), []).append(fault)
        return [
            self.rejection(f"{first} (here and {len(more):,} more)" if more else first)
            for first, *more in kinds.values()
        ]

    def unread_call(self, what: str, line: int | None = None) -> None:
        self.unread.add(Rejection(f"{self.name}:{line or self.line}", f"tool calls were not read: {what}"))

    def unread_format(self, likely: str | None, path: str = "") -> None:
        guess = f": it looks like {likely}" if likely else f"; {HELP}"
        self.unread.add(self.rejection(InvalidEvent(f"not in a known format{guess}", path)))

    def run_id(self, *given: object) -> str:
        """The first usable id, or else one made from the file's name."""
        for name in given:
            if isinstance(name, str | int) and name != "":
                return str(name)
        self._unnamed_runs += 1
        name = self.run_name.encode(errors="replace").decode()  # a file name may be any bytes
        return name if self._unnamed_runs == 1 else f"{name}#{self._unnamed_runs}"


class Importer(ABC):
    """Turns one file's JSON objects into items. `read` raises InvalidEvent to reject one whole."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    @abstractmethod
    def recognises(self, value: object, /) -> bool: ...

    @abstractmethod
    def read(self, value: Any) -> Iterator[Item]: ...

    def finish(self) -> Iterator[Item]:
        """What had to wait for the end of the file."""
        return iter(())


def transcript_time(stamp: str | float | None, path: str) -> float:
    """Epoch seconds, or 0 for none. Only a run's own gaps matter, so a time with no zone is taken as UTC."""
    if isinstance(stamp, str) and stamp:
        try:
            moment = datetime.fromisoformat(stamp.strip().upper())
        except ValueError:
            raise InvalidEvent("expected an ISO 8601 time such as 2026-01-01T12:00:00Z", path) from None
        stamp = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif stamp and stamp > LATEST_TIME:
        stamp /= 1000  # JavaScript counts milliseconds
    seconds = float(stamp or 0)
    if not 0 <= seconds <= LATEST_TIME:
        raise InvalidEvent("out of range", path)
    return seconds
