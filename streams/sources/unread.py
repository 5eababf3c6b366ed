"""What the input held and no importer read, told once for each kind: silence would look like health."""

import re
from collections.abc import Iterator

from runvitals.streams.records import Rejection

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
    "Langfuse traces": "observations projectId | traceId parentObservationId",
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
_FIELDS = [(name, set(fields.split())) for name, marks in _MARKS.items() for fields in marks.split("|")]
_TYPE_NAME = re.compile(r"[A-Za-z_.-]{1,40}")
_OF_A_CALL = re.compile(r"tool|function|observation|(?<![a-z])(?:action|call|invocation)", re.IGNORECASE)


def likely_format(value: object) -> str | None:
    if not isinstance(value, dict):
        return None
    return next((name for name, fields in _FIELDS if fields <= value.keys()), None)


def suggests_a_call(name: object) -> bool:
    """Whether a type or role does. Such a name is short and plain, so a message may quote it."""
    return isinstance(name, str) and bool(_TYPE_NAME.fullmatch(name) and _OF_A_CALL.search(name))


class UnreadKinds:
    """Keeps the first place of each problem, over all files."""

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
