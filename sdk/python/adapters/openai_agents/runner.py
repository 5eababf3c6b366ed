"""A stand-in for the SDK's `Runner` that reports each run."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack, cast

from agents import Agent, FunctionTool, RunErrorHandlerInput, Runner, RunResult, RunResultStreaming, RunState
from agents.run_config import DEFAULT_MAX_TURNS
from agents.tool_context import ToolContext

from runvitals.adapters.openai_agents.hooks import Hooks
from runvitals.adapters.openai_agents.reading import input_of
from runvitals.adapters.openai_agents.streaming import follow
from runvitals.adapters.openai_agents.tool_errors import error_behind, observing_defaults
from runvitals.adapters.openai_agents.watch import WATCH, Watch, take_paused_run_id
from runvitals.adapters.segment import AdapterOptions, Segment
from runvitals.client.client import Client
from runvitals.client.containment import contained, log


class RunvitalsRunner:
    """Each method takes the arguments of the SDK's own, and any option of this class for that one run."""

    def __init__(self, client: Client, agent: str | None = None, **options: Unpack[AdapterOptions]) -> None:
        self._client = client
        self._agent = agent
        self._options = options

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        watch = self._watch(starting_agent, input, arguments)
        if watch is None:
            return await Runner.run(starting_agent, input, **arguments)
        with watch.active():
            result = await Runner.run(starting_agent, input, **arguments)
        if ending := watch.conclude(result):
            await watch.segment.run.stop_async(**ending)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        watch = self._watch(starting_agent, input, arguments)
        if watch is None:
            return Runner.run_sync(starting_agent, input, **arguments)
        with watch.active():
            result = Runner.run_sync(starting_agent, input, **arguments)
        if ending := watch.conclude(result):
            watch.segment.run.stop(**ending)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        watch = self._watch(starting_agent, input, arguments)
        if watch is None:
            return Runner.run_streamed(starting_agent, input, **arguments)
        with watch.active():
            result = Runner.run_streamed(starting_agent, input, **arguments)
        follow(watch, result)
        return result

    def as_tool(
        self, agent: Agent[Any], tool_name: str | None, tool_description: str | None, **arguments: Any
    ) -> FunctionTool:
        """`agent.as_tool(...)`, with each call reported as a child run."""
        arguments["hooks"] = Hooks(arguments.get("hooks"))
        tool = agent.as_tool(tool_name, tool_description, **arguments)
        invoke, max_turns = tool.on_invoke_tool, arguments.get("max_turns") or DEFAULT_MAX_TURNS

        async def invoke_as_child(context: ToolContext[Any], text: str) -> Any:
            parent = WATCH.get()
            child = parent and parent.sub_agent(agent.name, max_turns, arguments.get("run_config"), context)
            if child is None:
                return await invoke(context, text)
            with child.active():
                result = await invoke(context, text)
            child.conclude_sub_agent(failed=error_behind(tool, result) is not None)
            return result

        tool.on_invoke_tool = invoke_as_child
        return tool

    @contained
    def _watch(self, agent: Agent[Any], input: Any, arguments: dict[str, Any]) -> Watch:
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
        watch = Watch(
            Segment.start(self._client, self._agent or agent.name, options),
            None if resumes else options["max_steps"],
            arguments.get("run_config"),
            {agent.name: self._agent or agent.name},
        )
        if resumes:
            watch.segment.release_approval()
        elif options.get("run_id"):  # Each turn of a chat may come under the same id.
            watch.segment.note_input(*input_of(input))
        if handlers := arguments.get("error_handlers"):
            arguments["error_handlers"] = {
                kind: handler and partial(_handle, watch, handler) for kind, handler in handlers.items()
            }
        arguments.update(observers)
        return watch


def _id_to_resume(state: RunState[Any], given: str | None) -> str | None:
    interruptions = state.get_interruptions()
    remembered = take_paused_run_id(interruptions)
    if interruptions and not (given or remembered):
        log.warning("runvitals: a run that paused elsewhere goes on as a new one; give both calls one run_id")
    return given or remembered


def _handle(watch: Watch, handler: Callable[[Any], Any], details: RunErrorHandlerInput[Any]) -> Any:
    watch.note_handled(details.error)
    return handler(details)
