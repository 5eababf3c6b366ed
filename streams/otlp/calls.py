"""Digests the arguments and result of a tool span, where they can be trusted."""

from runvitals.digests import UNKNOWN, Digester, StepDigests
from runvitals.digests.canonical import parse_container
from runvitals.streams.otlp.endings import error_message
from runvitals.streams.otlp.spans import Failure, RawSpan

# GenAI, OpenInference, older Pydantic AI, and Google's ADK.
_ADK_RESULT = "gcp.vertex.agent.tool_response"
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
)
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response", _ADK_RESULT)


def digest_call(tool: str, raw: RawSpan, failure: Failure | None, digester: Digester) -> StepDigests:
    arguments, result = _whole(raw.first(*_ARGUMENTS)), _whole(raw.first(*_RESULTS))
    result, is_flagged = _unwrapped(result)
    if raw.first(_ADK_RESULT) == "{}":
        arguments = result = UNKNOWN  # with capture off, ADK writes this for both
    if failure is None:
        return digester.step(tool, arguments, result, error=is_flagged or None)
    # The message first: some frameworks hand the model one fixed sentence, whatever went wrong.
    return digester.step(tool, arguments, error_message(raw) or result, error=failure.error_type or True)


def _whole(value: object) -> object:
    """JSON that a length limit has cut is unknown, as different values may now look alike."""
    if isinstance(value, str) and value.startswith(('{"', '[{"')) and not value.rstrip().endswith(("}", "]")):
        return UNKNOWN
    return UNKNOWN if value is None else value


def _unwrapped(result: object) -> tuple[object, bool]:
    """The result, and whether it is marked as an error.

    OpenInference reports LangChain's whole ToolMessage, whose call id makes every result look new.
    """
    if isinstance(result, str) and '"tool_call_id"' in result:
        match parse_container(result):
            case {"type": "tool", "data": {"content": _} as message} | (
                {"type": "tool", "content": _} as message
            ):
                return message["content"], message.get("status") == "error"
    return result, False
