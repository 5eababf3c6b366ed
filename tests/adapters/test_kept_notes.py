"""Claude refuses a request whose history has lost a message that it was sent, so a guard's note stays."""

import json
from itertools import pairwise

import agents
import httpx2
import pytest
from anthropic import Anthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import AsyncOpenAI

from runvitals import Guard
from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.adapters import scripted_agents, scripted_graphs
from tests.adapters.providers import MOCK, anthropic, chat, chat_call

LAPS = 7


class BoundHistory:
    """Gives each body in turn, but a 400 unless the request begins with the one before."""

    def __init__(self, bodies):
        self.history, self._bodies = [], iter(bodies)
        self.transport = httpx2.MockTransport(self._answer)

    def _answer(self, request):
        messages = [_blocks(message) for message in json.loads(request.content)["messages"]]
        if messages[: len(self.history)] != self.history:
            return httpx2.Response(400, json={"error": {"message": "bound to a different conversation"}})
        self.history = messages
        return httpx2.Response(200, json=next(self._bodies))

    def notes(self):
        return str(self.history).count(GUARD_NOTE_PREFIX)


def _blocks(message):
    content = message.get("content")
    return message | {"content": [{"type": "text", "text": content}] if isinstance(content, str) else content}


def claude():
    def call(number):
        thinking = {"type": "thinking", "thinking": "Again.", "signature": f"s{number}"}
        use = {"type": "tool_use", "id": f"c{number}", "name": "search", "input": {"query": "same"}}
        return anthropic("tool_use") | {"id": f"m{number}", "content": [thinking, use]}

    provider = BoundHistory([*map(call, range(LAPS)), anthropic(), anthropic()])
    model = ChatAnthropic(model="claude-sonnet-4-5", max_tokens=1000, **MOCK)
    vars(model)["_client"] = Anthropic(http_client=httpx2.Client(transport=provider.transport), **MOCK)
    return provider, model


def an_agent(model, handler):
    middleware = [handler.middleware(Guard())]
    return create_agent(model, [scripted_graphs.search], middleware=middleware, checkpointer=InMemorySaver())


def own_graph(model, handler):
    steered = handler.steering(Guard()) | model.bind_tools([scripted_graphs.search])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": steered.invoke(state["messages"])})
    graph.add_node("tools", ToolNode([scripted_graphs.search]))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile(InMemorySaver())


@pytest.mark.parametrize("build", [an_agent, own_graph])
def test_langchain_keeps_it_for_the_next_request_and_the_next_turn(monitor, build):
    (provider, model), handler = claude(), RunvitalsHandler(monitor.client)
    graph = build(model, handler)
    for each in (handler, RunvitalsHandler(monitor.client)):  # The second is as another process's.
        graph.invoke(scripted_graphs.QUESTION, {"callbacks": [each], "configurable": {"thread_id": "t"}})
    assert provider.notes() == 2


def looping_agent(*then):
    calls = [chat_call("search", '{"query": "same"}', f"c{number}") for number in range(LAPS)]
    provider = BoundHistory([*calls, *then, chat(), chat()])
    api = AsyncOpenAI(http_client=httpx2.AsyncClient(transport=provider.transport), **MOCK)
    tools = [scripted_agents.search, scripted_agents.pay]
    return provider, agents.Agent("a", model=agents.OpenAIChatCompletionsModel("gpt-4o", api), tools=tools)


async def test_the_agents_sdk_keeps_it_in_the_result(monitor):
    provider, agent = looping_agent()
    result = await RunvitalsRunner(monitor.client, guard=Guard()).run(agent, "Go.")
    await agents.Runner.run(agent, [*result.to_input_list(), {"role": "user", "content": "More."}])
    assert provider.notes() == 2


@pytest.mark.parametrize("pauses", [False, True])
async def test_the_agents_sdk_keeps_it_in_a_session_and_over_an_approval(monitor, pauses):
    provider, agent = looping_agent(*[chat_call("pay", '{"query": "q"}', "p")] * pauses)
    runner, session = RunvitalsRunner(monitor.client, guard=Guard()), agents.SQLiteSession("s")
    result = await runner.run(agent, "Go.", session=session)
    if pauses:
        state = await agents.RunState.from_json(agent, result.to_state().to_json())
        state.approve(state.get_interruptions()[0])
        await runner.run(agent, state, session=session)
    await agents.Runner.run(agent, "More.", session=session)
    assert provider.notes() == 2


async def test_a_streamed_run_keeps_it_too(monitor):
    agent = scripted_agents.scripted(*[scripted_agents.call("search")] * LAPS)
    runner, session = RunvitalsRunner(monitor.client, guard=Guard()), agents.SQLiteSession("s")
    result = await scripted_agents.drive(runner, "run_streamed", agent, session=session)
    histories = [*(call.input for call in agent.model.calls), result.to_input_list()]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(histories))
    assert await session.get_items() == histories[-1]
    assert str(histories[-1]).count(GUARD_NOTE_PREFIX) == 2
