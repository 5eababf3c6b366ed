"""The AI SDK's tool parts: in a model message a call or a result, and in a UI message both in one."""

from typing import Any

from runvitals.refusals import DENIED
from runvitals.streams.sources.importer import dig, field
from runvitals.streams.sources.parts import Call, CallId, Parts, Result

_OUTPUT_ERRORS: dict[str, bool | str | None] = {
    **dict.fromkeys(("text", "json", "content"), None),
    **dict.fromkeys(("error-text", "error-json"), True),
    "execution-denied": DENIED,
}


def is_tool_part(kind: str) -> bool:
    return kind.startswith("tool-") or kind == "dynamic-tool"


def read_tool_part(part: dict[str, Any], path: str) -> Parts:
    kind = part["type"]
    if kind == "tool-invocation":  # version 4
        part, path = field(part, "toolInvocation", dict, path), f"{path}.toolInvocation"
    elif kind.startswith("tool-approval-") and "state" not in part:
        return
    call_id, state = field(part, "toolCallId", CallId, path), part.get("state")
    if state or kind not in ("tool-result", "tool-error"):
        is_named = kind in ("tool-call", "tool-invocation", "dynamic-tool") and not (
            kind == "tool-call" and state
        )
        tool = field(part, "toolName", str, path) if is_named else kind.removeprefix("tool-")
        yield Call(call_id, tool, part.get("input", part.get("args", part.get("rawInput"))))
    if state == "output-denied":
        yield Result(call_id, dig(part, "approval", "reason") or "", DENIED)
    elif state == "output-error" or (kind == "tool-error" and not state):
        yield Result(call_id, part.get("errorText", part.get("error")), True)
    elif state in ("output-available", "result"):
        yield Result(call_id, part.get("output", part.get("result")))
    elif kind == "tool-result" and not state:
        yield _model_result(call_id, part)


def steps_of(content: object) -> list[list[Any]] | None:
    """A UI message holds a whole turn, and may mark where each of its model calls began."""
    steps: list[list[Any]] = [[]]
    for part in content if isinstance(content, list) else ():
        if dig(part, "type") == "step-start":
            steps.append([])
        else:
            steps[-1].append(part)
    return [step for step in steps if step] if len(steps) > 1 else None


def _model_result(call_id: CallId, part: dict[str, Any]) -> Result:
    output: Any = part.get("output", part.get("result"))
    kind = dig(output, "type")
    if isinstance(kind, str) and kind in _OUTPUT_ERRORS and "output" in part:
        return Result(call_id, output.get("value", output.get("reason", "")), _OUTPUT_ERRORS[kind])
    return Result(call_id, output, part.get("isError") is True or None)
