"""A stand-in for the SDK's `Runner` that reports each run."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, Unpack, cast

from agents import (
    Agent,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    RunErrorHandlerInput,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
)
from agents.run_config import DEFAULT_MAX_TURNS
from agents.tool_context import ToolContext

from runvitals.adapters.invocation import AdapterOptions, start_run
from runvitals.adapters.openai_agents.hooks import Hooks
from runvitals.adapters.openai_agents.invocation import INVOCATION, AgentsInvocation, take_paused_run_id
from runvitals.adapters.openai_agents.tool_errors import error_behind, observing_defaults
from runvitals.client.client import Client
from runvitals.client.containment import contained, log

_followers: set[asyncio.Task[None]] = set()


class RunvitalsRunner:
    """Each method takes the arguments of the SDK's own, and any option of this class for that one run."""

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        invocation = self._start(starting_agent, input, arguments)
        if invocation is None:
            return await Runner.run(starting_agent, input, **arguments)
        with invocation.active():
            result = await Runner.run(starting_agent, input, **arguments)
        if ending := invocation.conclude(result):
            await invocation.run.stop_async(**ending)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        invocation = self._start(starting_agent, input, arguments)
        if invocation is None:
            return Runner.run_sync(starting_agent, input, **arguments)
        with invocation.active():
            result = Runner.run_sync(starting_agent, input, **arguments)
        if ending := invocation.conclude(result):
            invocation.run.stop(**ending)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        invocation = self._start(starting_agent, input, arguments)
        if invocation is None:
            return Runner.run_streamed(starting_agent, input, **arguments)
        with invocation.active():
            result = Runner.run_streamed(starting_agent, input, **arguments)
        _follow(invocation, result)
        return result

    def as_tool(
        self, agent: Agent[Any], tool_name: str | None, tool_description: str | None, **arguments: Any
    ) -> FunctionTool:
        """`agent.as_tool(...)`, with each call reported as a child run."""
        arguments["hooks"] = Hooks(arguments.get("hooks"))
        tool = agent.as_tool(tool_name, tool_description, **arguments)
        invoke = tool.on_invoke_tool

        async def invoke_as_child(context: ToolContext[Any], text: str) -> Any:
            parent = INVOCATION.get()
            child = parent and parent.for_sub_agent(agent.name, arguments, context)
            if child is None:
                return await invoke(context, text)
            with child.active():
                result = await invoke(context, text)
            child.conclude_sub_agent(failed=error_behind(tool, result) is not None)
            return result

        tool.on_invoke_tool = invoke_as_child
        return tool

    @contained
    def _start(self, agent: Agent[Any], input: Any, arguments: dict[str, Any]) -> AgentsInvocation:
        """Starts the run. It takes our options out of `arguments`, and puts our observers in."""
        given = {name: arguments.pop(name) for name in AdapterOptions.__optional_keys__ & arguments.keys()}
        options = cast(AdapterOptions, {**self._options, **given})
        resumes = isinstance(input, RunState)
        if resumes:  # The state has its own cap, which the run has declared already.
            options["run_id"] = _id_to_resume(input, options.get("run_id"))
        else:
            options["max_steps"] = arguments.get("max_turns", DEFAULT_MAX_TURNS)
        observers = {
            "hooks": Hooks(arguments.get("hooks")),
            "run_config": observing_defaults(arguments.get("run_config")),
        }
        name = self._agent or agent.name
        invocation = AgentsInvocation(
            start_run(self._client, name, options), options, arguments, {agent.name: name}
        )
        if resumes:
            invocation.release_approval()
        elif options.get("run_id"):  # Each turn of a chat may come under the same id.
            invocation.note_input(*_input_of(input))
        if handlers := arguments.get("error_handlers"):
            arguments["error_handlers"] = {
                kind: handler and partial(_handle, invocation, handler) for kind, handler in handlers.items()
            }
        arguments.update(observers)
        return invocation


def _id_to_resume(state: RunState[Any], given: str | None) -> str | None:
    interruptions = state.get_interruptions()
    remembered = take_paused_run_id(interruptions)
    if interruptions and not (given or remembered):
        log.warning("runvitals: a run that paused elsewhere goes on as a new one; give both calls one run_id")
    return given or remembered


def _handle(
    invocation: AgentsInvocation, handler: Callable[[Any], Any], details: RunErrorHandlerInput[Any]
) -> Any:
    invocation.note_handled(details.error)
    return handler(details)


def _input_of(input: Any) -> tuple[object, bool]:
    """What the run was told, and whether that is no person's word."""
    if isinstance(input, str):
        return input, False
    last = input[-1] if input and isinstance(input[-1], dict) else {}
    return last.get("content"), last.get("role") != "user"


@contained
def _follow(invocation: AgentsInvocation, result: RunResultStreaming) -> None:
    """A streamed run goes on in a task of the SDK's, whether or not anyone reads it."""
    loop_task, stream_events = result.run_loop_task, result.stream_events
    if loop_task is None:
        return
    follower = asyncio.create_task(_report_end(invocation, result, loop_task))
    _followers.add(follower)  # The event loop holds a task only weakly.
    follower.add_done_callback(_followers.discard)

    async def stream_then_report() -> AsyncGenerator[StreamEvent, None]:
        """A program that exits as the stream ends would otherwise cancel the outcome check."""
        try:
            async with aclosing(cast(AsyncGenerator[StreamEvent, None], stream_events())) as events:
                async for event in events:
                    yield event
        finally:
            if loop_task.done():
                await asyncio.wait([follower])

    vars(result)["stream_events"] = stream_then_report


async def _report_end(
    invocation: AgentsInvocation, result: RunResultStreaming, loop_task: asyncio.Task[object]
) -> None:
    try:
        await asyncio.wait([loop_task])
    except asyncio.CancelledError as error:
        invocation.stop_on(error)
        raise
    if failure := _failure(result, loop_task):
        invocation.stop_on(failure)
    elif ending := invocation.conclude(result):
        await invocation.run.stop_async(**ending)


@contained
def _failure(result: RunResultStreaming, loop_task: asyncio.Task[object]) -> BaseException | None:
    """The SDK raises some errors only in the reader of the stream."""
    if error := result.run_loop_exception:
        return error
    for guardrail in result.input_guardrail_results:
        if guardrail.output.tripwire_triggered:
            return InputGuardrailTripwireTriggered(guardrail)
    if result.max_turns is not None and result.current_turn > result.max_turns:
        return MaxTurnsExceeded("")
    return asyncio.CancelledError() if loop_task.cancelled() else None
