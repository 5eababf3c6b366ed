"""A tool that also has `@runvitals.tool` counts once, and keeps what only the decorator declares."""

import asyncio

import agents
import pytest

import runvitals
from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.adapters.pydantic_ai import RunvitalsCapability
from tests.adapters import scripted_agents, scripted_graphs, scripted_pydantic
from tests.adapters.support import actions, alarms


def langchain(client, tool, times):
    agent = scripted_graphs.scripted(*[scripted_graphs.call("fetch")] * times, tools=[tool])
    agent.invoke(scripted_graphs.QUESTION, {"callbacks": [RunvitalsHandler(client)]})


def openai_agents(client, tool, times):
    agent = scripted_agents.scripted(
        *[scripted_agents.call("fetch")] * times, tools=[agents.function_tool(tool)]
    )
    asyncio.run(RunvitalsRunner(client).run(agent, "Go."))


def pydantic_ai(client, tool, times):
    turns, capabilities = [scripted_pydantic.call("fetch")] * times, [RunvitalsCapability(client)]
    asyncio.run(scripted_pydantic.scripted(*turns, tools=[tool], capabilities=capabilities).run("Go."))


@pytest.mark.parametrize("run", [langchain, openai_agents, pydantic_ai])
@pytest.mark.parametrize(("times", "progresses"), [(2, False), (6, True)])
def test_each_call_counts_once(monitor, run, times, progresses):
    rows = []

    @runvitals.tool(progress=(lambda result: len(rows)) if progresses else None)
    def fetch(query: str) -> str:
        """Fetches."""
        rows.append(query)
        return "There is nothing new in the archive."

    run(monitor.client, fetch, times)

    assert [bool(action.progress) for action in actions(monitor)] == [progresses] * times
    assert alarms(monitor) == []
