"""Why spans show too little to judge, and the setting that would mend it."""

from collections.abc import Mapping
from typing import Any

from runvitals.streams.importing.otlp.spans import RawSpan

LABEL = "spans"
"""On a run whose calls came with no content. Its value is a key of `_ADVICE`."""
MAX_AGENTS = 200

_ADVICE = {
    "genai": "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY",
    "adk": "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
    "openinference": "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS",
    "openllmetry": "set TRACELOOP_TRACE_CONTENT=true",
    "pydantic-ai": "give its instrumentation include_content=True",
    "ai-sdk": "give its telemetry recordInputs: true and recordOutputs: true",
    "cut": "raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "uninstrumented": "install its framework's instrumentation, as docs/recipes.md shows",
}
# By how the name of an attribute begins.
_FAMILIES = {
    "openinference.": "openinference",
    "traceloop.": "openllmetry",
    "gcp.vertex.agent.tool_call_args": "adk",
    "logfire.": "pydantic-ai",
    "gen_ai.execute_tool.duration": "ai-sdk",
}


def family_of(raw: RawSpan) -> str:
    found = (
        name for start, name in _FAMILIES.items() if any(key.startswith(start) for key in raw.attributes)
    )
    return next(found, "genai")


def advice_for(labels: Mapping[str, str] | None) -> str:
    """For a run that could not be judged, whether or not it came from spans."""
    mend = _ADVICE.get(
        (labels or {}).get(LABEL, ""), "send each call's signature, and its result or progress"
    )
    return f"To have it judged, {mend}."


class IgnoredSpans:
    """Counts, by service, the spans of traces that ended and made no run."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[int, str | None]] = {}
        self._with_runs: set[str] = set()

    def add(self, service: str | None, spans: int, family: str | None) -> None:
        """`family` is set if the trace's model asked for a tool, and its messages were left out."""
        name = service or "(unnamed)"
        if name in self._counts or len(self._counts) < MAX_AGENTS:
            count, earlier = self._counts.get(name, (0, None))
            self._counts[name] = count + spans, family or earlier

    def note_run(self, service: str | None) -> None:
        if len(self._with_runs) < 100 * MAX_AGENTS:
            self._with_runs.add(service or "(unnamed)")

    def report(self, uninstrumented: bool = True) -> list[dict[str, Any]]:
        """An agent that is judged also sends traces of other work, which are no sign of blindness."""
        return [
            {"agent": name, "spans": count, "advice": advice_for({LABEL: family or "uninstrumented"})}
            for name, (count, family) in list(self._counts.items())
            if family or (uninstrumented and name not in self._with_runs)
        ]
