"""Turns the SDK's hooks into a run's events, and passes each on to the user's own hooks."""

from collections.abc import Callable
from typing import Any, cast

from agents import AgentsException, FunctionTool, ModelResponse, RunHooks, Tool
from agents.tool_context import ToolContext

from runvitals.adapters.openai_agents.invocation import INVOCATION, AgentsInvocation, Asked
from runvitals.adapters.openai_agents.tool_errors import (
    answer_in_place_of,
    error_behind,
    observe_mcp_server,
    observe_own_functions,
    result_of,
)
from runvitals.client.containment import contained
from runvitals.client.run import GuardStop
from runvitals.messages.frameworks import responses_parts
from runvitals.messages.parts import Call, Result, text_of
from runvitals.refusals import BLOCKED


class AgentsGuardStop(GuardStop, AgentsException):
    """As the SDK's own limits do, it gets the run so far as `run_data`."""


class Hooks(RunHooks[Any]):
    def __init__(self, users: RunHooks[Any] | None) -> None:
        self._users = RunHooks[Any]() if users is None else users

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        await self._users.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        _tell(_agent_ended)
        await self._users.on_agent_end(context, agent, output)

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: Any, input_items: list[Any]
    ) -> None:
        _tell(_answers_shown, agent, input_items)
        _tell(AgentsInvocation.report_unwatched)
        _steer(agent, input_items)
        _tell(_model_asked, agent, input_items)
        await self._users.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        _tell(_model_replied, response)
        if invocation := INVOCATION.get():
            await invocation.save_notes()
        await self._users.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        _tell(_handed_off, from_agent, to_agent)
        await self._users.on_handoff(context, from_agent, to_agent)

    async def on_tool_start(self, context: Any, agent: Any, tool: Tool) -> None:
        _tell(AgentsInvocation.name_agent, agent)
        _tell(_tool_started, context, tool)
        await self._users.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Tool, result: object) -> None:
        _tell(_tool_ended, context, tool, result)
        await self._users.on_tool_end(context, agent, tool, result)


def _tell(report: Callable[..., None], *details: object) -> None:
    if invocation := INVOCATION.get():
        contained(report)(invocation, *details)


def _agent_ended(invocation: AgentsInvocation) -> None:
    invocation.has_output = True


def _answers_shown(invocation: AgentsInvocation, agent: Any, items: list[Any]) -> None:
    for item in reversed(items) if invocation.requests else ():
        if "output" not in item or not (request := invocation.requests.get(item.get("call_id"))):
            continue
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
            invocation.note_shown(
                Result(request.id, item["output"], BLOCKED), [tool.name for tool in agent.tools]
            )
        else:  # A shell, computer or patch call, which is named by its type.
            for result in responses_parts(item):
                invocation.note_shown(cast(Result, result), [request.tool])


def _steer(agent: Any, items: list[Any]) -> None:
    try:
        if invocation := INVOCATION.get():
            invocation.steer(agent, items)
    except GuardStop as stop:
        raise AgentsGuardStop(str(stop), stop.verdict, stop.detail) from None


def _model_asked(invocation: AgentsInvocation, agent: Any, items: list[Any]) -> None:
    invocation.name_agent(agent)
    invocation.asked = invocation.ask(agent, items)


def _model_replied(invocation: AgentsInvocation, response: ModelResponse) -> None:
    asked, invocation.asked = invocation.asked or Asked(), None
    invocation.turns += 1
    items: list[Any] = [dict(item) for item in response.output]
    # Those with no `call_id` ran at OpenAI, and are no steps.
    found = (part for item in items if item.get("call_id") for part in responses_parts(item))
    calls = [part for part in found if isinstance(part, Call)]
    messages = [item for item in items if item["type"] == "message"]
    text = text_of([dict(part) for message in messages for part in message["content"]])
    reason = "incomplete" if any(message.get("status") == "incomplete" for message in messages) else None
    # The SDK drops Chat Completions' finish reason if there is any text.
    if not calls and 0 < (asked.max_tokens or 0) <= response.usage.output_tokens:
        reason = reason or "max_tokens"
    answer = asked.answer(response.usage)._replace(text=text, stop_reason=reason)
    invocation.note_answer(answer, calls, asked.question)


def _handed_off(invocation: AgentsInvocation, source: Any, target: Any) -> None:
    """Only a handoff straight after another is a step. Returning to a hub after some work is no repeat."""
    invocation.requests.clear()
    if invocation.idle_since_handoff:
        invocation.begin("handoff", Call(None, "handoff", {"from": source.name, "to": target.name}))
        invocation.finish("handoff", None)
    invocation.idle_since_handoff = True
    invocation.name_agent(target)


def _tool_started(invocation: AgentsInvocation, context: object, tool: Tool, may_hold: bool = True) -> None:
    invocation.idle_since_handoff = False
    if not isinstance(context, ToolContext):
        # The hooks of shell, computer and patch tools get no arguments, so this only marks the call as in
        # flight. It becomes a step when the model is shown its output.
        invocation.calls[id(tool)] = invocation.run.call(tool.name)
        return
    timeout_s = tool.timeout_seconds if isinstance(tool, FunctionTool) else None
    sub_agent = tool._agent_instance if isinstance(tool, FunctionTool) else None
    request = Call(context.tool_call_id, context.qualified_tool_name, context.tool_arguments)
    annotations, may_hold = (
        getattr(tool, "_mcp_annotations", None),
        may_hold and isinstance(tool, FunctionTool),
    )
    is_an_agent = sub_agent is not None
    held = invocation.begin(
        context, request, timeout_s, annotations, may_hold=may_hold, is_an_agent=is_an_agent
    )
    invocation.begun.add(context)
    if isinstance(tool, FunctionTool):
        observe_own_functions(tool)
        observe_mcp_server(tool)
        if held:
            answer_in_place_of(tool, context, held)
        elif sub_agent:  # If it is watched after all, it leaves nothing to report.
            invocation.expect_unwatched(sub_agent, context.usage)


def _tool_ended(invocation: AgentsInvocation, context: object, tool: Tool, result: object) -> None:
    if not isinstance(context, ToolContext):
        invocation.abandon(id(tool))
        return
    if context not in invocation.begun:  # A sub-agent that resumes has no second start.
        _tool_started(invocation, context, tool, may_hold=False)
    if error := error_behind(tool, result):
        invocation.fail(context, error)
    else:
        invocation.finish(context, result_of(result))
