"""Sees a tool's exception before the SDK turns it into a sentence that looks like a result.

Each observer passes the call on, so the model is told just what it would have been told.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, RunConfig, RunContextWrapper, ToolErrorFormatterArgs, ToolTimeoutError
from agents import tool as sdk
from agents.mcp import MCPToolCustomDataContext
from agents.tool_context import ToolContext

from runvitals.adapters.openai_agents.invocation import INVOCATION

_FAILURE_SENTENCE = sdk.default_tool_error_function(RunContextWrapper(None), Exception())


@dataclass(frozen=True)
class _Observed:
    original: Callable[..., Any]

    def __call__(self, context: object, error: Exception) -> Any:
        _note(context, error)
        return self.original(context, error)


@dataclass(frozen=True)
class _ObservedExtractor:
    original: Callable[..., Any] | None

    def __call__(self, call: MCPToolCustomDataContext) -> Any:
        if call.is_error:
            _note(call.run_context, str(result_of(call.tool_output)))
        return self.original(call) if self.original else None


class _ObservedLog(_Observed):
    def __call__(self, *details: Any) -> Any:
        _tool, error, _arguments, context = details
        _note(context, error)
        return self.original(*details)


@dataclass
class _Holding:
    """Stands in for a tool's function, only while some call of it is held."""

    tool: FunctionTool
    original: Callable[..., Any]
    answers: dict[object, str]

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        answer = self.answers.pop(context, None)
        if not self.answers and self.tool.on_invoke_tool is self:
            self.tool.on_invoke_tool = self.original
        return answer or await self.original(context, arguments)


def answer_in_place_of(tool: FunctionTool, context: object, answer: str) -> None:
    """A guardrail could only be set beforehand, and an MCP server's tools are made anew for each turn."""
    holding = tool.on_invoke_tool
    if not isinstance(holding, _Holding):
        holding = tool.on_invoke_tool = _Holding(tool, holding, {})
    holding.answers[context] = answer


def observe_mcp_server(tool: FunctionTool) -> None:
    """The SDK shows `isError` only to the server's extractor, and a timeout only to its own log."""
    server: Any = tool._mcp_server_ref() if tool._mcp_server_ref else None
    extractor = getattr(server, "custom_data_extractor", None)
    if server is not None and type(extractor) is not _ObservedExtractor:
        server.custom_data_extractor = _ObservedExtractor(extractor)
    invoker: Any = tool.on_invoke_tool
    logs = getattr(invoker, "_on_handled_error", None)
    if server is not None and logs and type(logs) is not _ObservedLog:
        invoker._on_handled_error = _ObservedLog(logs)


def observe_own_functions(tool: FunctionTool) -> None:
    """Only a tool's own functions are wrapped. Wrapping the default would put error text in traces."""
    on_failure, on_timeout = (
        sdk.resolve_function_tool_failure_error_function(tool),
        tool.timeout_error_function,
    )
    if on_failure and on_failure is not sdk.default_tool_error_function and type(on_failure) is not _Observed:
        sdk.set_function_tool_failure_error_function(tool, _Observed(on_failure))
    if on_timeout and type(on_timeout) is not _Observed:
        tool.timeout_error_function = _Observed(on_timeout)


def observing_defaults(run_config: RunConfig | dict[str, Any] | None) -> RunConfig | dict[str, Any]:
    """A copy whose formatter sees the errors of tools with no function of their own."""
    observing = copy(run_config) or {}
    settings = observing if isinstance(observing, dict) else vars(observing)
    original = settings.get("tool_error_formatter")

    def formatter(arguments: ToolErrorFormatterArgs[Any]) -> Any:
        if arguments.error is not None:
            _note(arguments.run_context, arguments.error)
        return original(arguments) if original else None

    settings["tool_error_formatter"] = formatter
    return observing


def error_behind(tool: object, result: object) -> Exception | str | None:
    """Where no observer is told, as for MCP tools and sub-agents, only the SDK's sentence shows it."""
    if not (isinstance(tool, FunctionTool) and isinstance(result, str)):
        return None
    if result == _FAILURE_SENTENCE:
        return result
    if (limit_s := tool.timeout_seconds) and result == sdk.default_tool_timeout_error_message(
        tool_name=tool.name, timeout_seconds=limit_s
    ):
        return ToolTimeoutError(tool.name, limit_s)
    return None


def _note(context: object, error: Exception | str) -> None:
    if invocation := INVOCATION.get():
        invocation.note_tool_error(context, error)


def result_of(output: object) -> object:
    """The SDK takes an MCP result's only part out of its list."""
    match output:
        case {"type": "text", "text": str(text), **others} if not others:
            return text
    return output
