"""A refund goes through and times out, and the model tries again. Real model classes, on a mock transport."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

import agents
import httpx2
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolAnnotations

import runvitals
from runvitals import Guard
from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.adapters.pydantic_ai import RunvitalsCapability
from runvitals.events import GuardActed
from runvitals.tables.guarding import HOLD_TEXTS
from tests.adapters.providers import MOCK, Provider, chat, chat_call
from tests.adapters.support import SECRET, actions
from tests.support.processes import eventually


def calls_of(*tools):
    calls = (chat_call(tool, json.dumps({"order": SECRET}), f"c{n}") for n, tool in enumerate(tools))
    return Provider(*calls, chat())


def _api(provider):
    return AsyncOpenAI(http_client=httpx2.AsyncClient(transport=provider.transport), **MOCK)


def _chat_model(provider):
    clients = {
        "http_client": httpx2.Client(transport=provider.transport),
        "http_async_client": httpx2.AsyncClient(transport=provider.transport),
    }
    return ChatOpenAI(model="gpt-4o", **clients, **MOCK)


def langchain(client, guard, provider, tools):
    handler = RunvitalsHandler(client)
    tools = [StructuredTool.from_function(each, handle_tool_error=True) for each in tools]
    agent = create_agent(
        _chat_model(provider), tools, middleware=[handler.middleware(guard)] if guard else []
    )
    agent.invoke({"messages": [("user", "Go.")]}, {"callbacks": [handler]})


def langgraph(client, guard, provider, tools):
    model, graph = _chat_model(provider).bind_tools(tools), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    config = {"callbacks": [RunvitalsHandler(client, guard=guard)]}
    asyncio.run(graph.compile().ainvoke({"messages": [("user", "Go.")]}, config))


def openai_agents(client, guard, provider, tools):
    model = agents.OpenAIChatCompletionsModel("gpt-4o", _api(provider))
    agent = agents.Agent("a", model=model, tools=list(map(agents.function_tool, tools)))
    asyncio.run(RunvitalsRunner(client, guard=guard).run(agent, "Go."))


def pydantic(client, guard, provider, tools):
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=_api(provider)))
    capabilities = [RunvitalsCapability(client, guard=guard)]
    asyncio.run(pydantic_ai.Agent(model, tools=tools, capabilities=capabilities).run("Go."))


TIMEOUTS = {
    langchain: ToolException("The request timed out."),
    langgraph: TimeoutError(),
    openai_agents: TimeoutError(),
    pydantic: pydantic_ai.ModelRetry("The request timed out."),
}
each_framework = pytest.mark.parametrize("run", TIMEOUTS)


def shop(timeout=None):
    ledger = []

    def refund_order(order: str) -> str:
        """Refunds."""
        ledger.append(order)
        if timeout and len(ledger) == 1:
            raise timeout
        return f"Refund number {len(ledger)} is on its way."

    def list_refunds(order: str) -> str:
        """Lists."""
        return "There is no refund of that order."

    @runvitals.tool(access="add")
    def reimburse(order: str) -> str:
        """Has a name that says nothing."""
        return refund_order(order)

    return ledger, [refund_order, list_refunds, reimburse]


def severe(monitor):
    return [change.to for change in monitor.alarms() if change.severity == "critical"]


@each_framework
def test_under_a_guard_it_is_paid_once(monitor, run):
    (ledger, tools), provider = shop(TIMEOUTS[run]), calls_of("refund_order", "refund_order")
    run(monitor.client, Guard(), provider, tools)

    assert (len(ledger), severe(monitor)) == (1, [])
    assert HOLD_TEXTS["unsafe_retry"] in json.loads(provider.requests[-1])["messages"][-1]["content"]
    assert [(each.unanswered, each.error_class == "ToolBlocked") for each in actions(monitor)] == [
        (True, False),
        (None, True),
    ]
    assert [event.action for event in monitor.events if isinstance(event, GuardActed)] == ["hold"]


@each_framework
@pytest.mark.parametrize("guard", [None, {"hold": False}, {"shadow": True}], ids=str)
def test_with_none_it_is_paid_twice_with_a_critical_alarm(monitor, run, guard):
    ledger, tools = shop(TIMEOUTS[run])
    run(monitor.client, guard and Guard(**guard), calls_of("refund_order", "refund_order"), tools)

    assert (len(ledger), severe(monitor)) == (2, ["unsafe_retry"])


@each_framework
def test_a_look_frees_the_call(monitor, run):
    ledger, tools = shop(TIMEOUTS[run])
    run(
        monitor.client,
        Guard(),
        calls_of("refund_order", "refund_order", "list_refunds", "refund_order"),
        tools,
    )

    assert (len(ledger), severe(monitor)) == (2, [])


@each_framework
def test_a_duplicate_is_held_if_the_decorator_says_that_it_adds(monitor, run):
    (ledger, tools), provider = shop(), calls_of("reimburse", "reimburse")
    run(monitor.client, Guard(), provider, tools)

    assert (len(ledger), [each.access for each in actions(monitor)]) == (1, ["add", "add"])
    assert b"has already happened" in provider.requests[-1]


@each_framework
def test_a_healthy_runs_requests_are_the_same_to_the_byte(monitor, run):
    plain, guarded = (calls_of("list_refunds", "refund_order") for _ in range(2))
    run(monitor.client, None, plain, shop()[1])
    run(monitor.client, Guard(stop_after=1, remote=True), guarded, shop()[1])

    assert (guarded.requests, len(plain.requests)) == (plain.requests, 3)


def test_annotations_give_the_access(monitor):
    tool, hints = shop()[1][1], {"read_only_hint": False, "idempotent_hint": False}
    as_langchain_makes_it = StructuredTool.from_function(
        tool, metadata={"mcp": {"tool": {"annotations": hints}}}
    )
    agent = create_agent(_chat_model(calls_of("list_refunds")), [as_langchain_makes_it])
    agent.invoke({"messages": [("user", "Go.")]}, {"callbacks": [RunvitalsHandler(monitor.client)]})
    annotated = pydantic_ai.Tool(tool, annotations=ToolAnnotations(read_only=False, idempotent=False))
    pydantic(monitor.client, None, calls_of("list_refunds"), [annotated])

    assert [each.access for each in actions(monitor)] == ["add", "add"]


async def test_a_cancelled_run_leaves_its_add_in_doubt(monitor):
    began = asyncio.Event()

    @agents.function_tool
    async def refund_order(order: str) -> str:
        began.set()
        await asyncio.Event().wait()

    model = agents.OpenAIChatCompletionsModel("gpt-4o", _api(calls_of("refund_order")))
    running = asyncio.create_task(
        RunvitalsRunner(monitor.client).run(agents.Agent("a", model=model, tools=[refund_order]), "Go.")
    )
    await began.wait()
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running
    assert [each.unanswered for each in actions(monitor)] == [True]
    assert "indeterminate" in [change.to for change in monitor.alarms()]


@pytest.mark.slow
async def test_an_mcp_tool_is_known_by_its_annotations_and_held_after_a_timeout(monitor, tmp_path):
    script, ledger = Path(__file__).with_name("mcp_ledger.py"), tmp_path / "ledger"
    model = agents.OpenAIChatCompletionsModel("gpt-4o", _api(calls_of("reimburse", "reimburse")))
    start = {"command": sys.executable, "args": [str(script), str(ledger)]}
    async with MCPServerStdio(start, client_session_timeout_seconds=90, cache_tools_list=True) as server:
        await server.list_tools()
        call_tool = server.session.call_tool
        server.session.call_tool = lambda *given, **named: call_tool(
            *given, **named | {"read_timeout_seconds": 0.2}
        )
        agent = agents.Agent("a", model=model, mcp_servers=[server])
        await RunvitalsRunner(monitor.client, guard=Guard()).run(agent, "Go.")
        await asyncio.to_thread(eventually, ledger.exists)

    assert [(each.access, each.unanswered) for each in actions(monitor)] == [("add", True), ("add", None)]
    assert ledger.read_text() == "paid\n"
