"""Turns the SDK's hooks into a run's events, and passes each on to the user's own hooks."""

from collections.abc import Callable
from typing import Any

from agents import AgentsException, FunctionTool, ModelResponse, RunHooks, Tool
from agents.tool_context import ToolContext

from runvitals.adapters.openai_agents.reading import Asked, asked_of, reply_of, result_of
from runvitals.adapters.openai_agents.tool_errors import (
    error_behind,
    observe_mcp_server,
    observe_own_functions,
)
from runvitals.adapters.openai_agents.watch import WATCH, Watch
from runvitals.adapters.replies import Request
from runvitals.client.containment import contained
from runvitals.client.guarded import GuardStop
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
        _tell(Watch.report_unwatched)
        _steer(input_items)
        _tell(_model_asked, agent, input_items)
        await self._users.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        _tell(_model_replied, response)
        await self._users.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        _tell(_handed_off, from_agent, to_agent)
        await self._users.on_handoff(context, from_agent, to_agent)

    async def on_tool_start(self, context: Any, agent: Any, tool: Tool) -> None:
        _tell(Watch.name_agent, agent)
        _tell(_tool_started, context, tool)
        await self._users.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Tool, result: object) -> None:
        _tell(_tool_ended, context, tool, result)
        await self._users.on_tool_end(context, agent, tool, result)


def _tell(report: Callable[..., None], *details: object) -> None:
    if watch := WATCH.get():
        contained(report)(watch, *details)


def _agent_ended(watch: Watch) -> None:
    watch.has_output = True


def _answers_shown(watch: Watch, agent: Any, items: list[Any]) -> None:
    segment = watch.segment
    for item in reversed(items) if segment.requests else ():
        call_id = item.get("call_id")
        if "output" not in item or call_id not in segment.requests:
            continue
        # The others are shell, computer and patch calls, which are named by their type.
        is_function = item.get("type") in ("function_call_output", "custom_tool_call_output")
        offered = [tool.name for tool in agent.tools] if is_function else [segment.requests[call_id].tool]
        if segment.begin_unseen(call_id, item["output"], offered):
            if is_function:
                segment.fail(call_id, str(item["output"]), BLOCKED)
            else:
                segment.finish(call_id, item["output"])


def _steer(items: list[Any]) -> None:
    """`items` is this request's own list. An input filter would reach sub-agents that are not watched."""
    try:
        note = (watch := WATCH.get()) and watch.segment.run.steer()
    except GuardStop as stop:
        raise AgentsGuardStop(str(stop), stop.verdict, stop.detail) from None
    if note:
        items.append({"role": "user", "content": note})


def _model_asked(watch: Watch, agent: Any, items: list[Any]) -> None:
    watch.name_agent(agent)
    watch.asked = asked_of(agent, watch.run_config, items)


def _model_replied(watch: Watch, response: ModelResponse) -> None:
    asked, watch.asked = watch.asked or Asked({}, None, None), None
    watch.turns += 1
    reply = reply_of(response, asked)
    watch.note_reported(reply.usage)
    watch.segment.note_reply(reply)


def _handed_off(watch: Watch, source: Any, target: Any) -> None:
    """Only a handoff straight after another is a step. Returning to a hub after some work is no repeat."""
    watch.segment.requests.clear()
    if watch.idle_since_handoff:
        watch.segment.begin("handoff", Request("handoff", {"from": source.name, "to": target.name}))
        watch.segment.finish("handoff", None)
    watch.idle_since_handoff = True
    watch.name_agent(target)


def _tool_started(watch: Watch, context: object, tool: Tool) -> None:
    watch.idle_since_handoff = False
    if not isinstance(context, ToolContext):
        # The hooks of shell, computer and patch tools get no arguments, so this only marks the call as in
        # flight. It becomes a step when the model is shown its output.
        watch.segment.calls[id(tool)] = watch.segment.run.call(tool.name)
        return
    timeout_s = tool.timeout_seconds if isinstance(tool, FunctionTool) else None
    request = Request(context.qualified_tool_name, context.tool_arguments)
    watch.segment.begin(context, request, context.tool_call_id, timeout_s)
    watch.begun.add(context)
    if isinstance(tool, FunctionTool):
        observe_own_functions(tool)
        observe_mcp_server(tool)
        if sub_agent := tool._agent_instance:  # If it is watched after all, it leaves nothing to report.
            watch.expect_unwatched(sub_agent, context.usage)


def _tool_ended(watch: Watch, context: object, tool: Tool, result: object) -> None:
    if not isinstance(context, ToolContext):
        watch.segment.abandon(id(tool))
        return
    if context not in watch.begun:  # A sub-agent that resumes has no second start.
        _tool_started(watch, context, tool)
    if error := error_behind(tool, result):
        watch.segment.fail(context, error)
    else:
        watch.segment.finish(context, result_of(result))
