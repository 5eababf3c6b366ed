"""The guard keeps the same promises in every framework."""

import asyncio
import re
from functools import partial
from typing import NamedTuple

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

from runvitals import Guard, GuardStop
from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.adapters.pydantic_ai import RunvitalsCapability
from runvitals.events import GuardActed, Order
from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.adapters import scripted_agents, scripted_graphs, scripted_pydantic
from tests.adapters.support import SECRET, actions, only_run_id, stops

STOPPED = [("stop_condition", "guard:stuck_loop")]
LOOP = [("search", "same")] * 20
HEALTHY = [("search", n) for n in range(8)]


class Ran(NamedTuple):
    requests: list[str]
    """What the model was sent."""
    stopped_over: str | None
    """As the caller learns it."""


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.requests = []

    def on_chat_model_start(self, serialized, messages, **details):
        self.requests.append(repr([message.model_dump(exclude={"id"}) for message in messages[0]]))


def verdict_raised(work):
    try:
        work()
    except GuardStop as stop:
        return stop.verdict
    return None


def langchain(mode, client, calls, guard, **settings):
    handler, recorder = RunvitalsHandler(client), Recorder()
    middleware = [handler.middleware(guard)] if guard else []
    agent = scripted_graphs.scripted(
        *(scripted_graphs.call(*each) for each in calls), middleware=middleware, **settings
    )
    state = scripted_graphs.drive(mode, agent, scripted_graphs.QUESTION, {"callbacks": [handler, recorder]})
    return Ran(recorder.requests, state["messages"][-1].response_metadata.get("stopped_by_guard"))


def langgraph(mode, client, calls, guard):
    handler, recorder = RunvitalsHandler(client), Recorder()
    model = scripted_graphs.model(*(scripted_graphs.call(*each) for each in calls))
    model = handler.steering(guard) | model if guard else model
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode([scripted_graphs.search]))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    config = {"callbacks": [handler, recorder]}
    verdict = verdict_raised(
        lambda: scripted_graphs.drive(mode, graph.compile(), scripted_graphs.QUESTION, config)
    )
    return Ran(recorder.requests, verdict)


def openai_agents(mode, client, calls, guard):
    agent = scripted_agents.scripted(*(scripted_agents.call(*each) for each in calls))
    runner = RunvitalsRunner(client, guard=guard)
    settings = {"max_turns": 30, "run_config": {"tool_not_found_behavior": "return_error_to_model"}}
    verdict = verdict_raised(lambda: asyncio.run(scripted_agents.drive(runner, mode, agent, **settings)))
    return Ran([repr((each.system_instructions, each.input)) for each in agent.model.calls], verdict)


def pydantic_ai(mode, client, calls, guard):
    sent, capabilities = [], [RunvitalsCapability(client, guard=guard)] if guard else []
    turns = (scripted_pydantic.call(*each) for each in calls)
    agent = scripted_pydantic.scripted(*turns, requests=sent, capabilities=capabilities, retries=30)
    verdict = verdict_raised(lambda: asyncio.run(scripted_pydantic.drive(mode, agent)))
    parts = (repr([message.parts for message in messages]) for messages in sent)
    return Ran([re.sub(r"timestamp=datetime.datetime\(.*?\)", "", each) for each in parts], verdict)


@pytest.fixture(
    params=[
        (langchain, "invoke"),
        (langchain, "astream"),
        (langgraph, "invoke"),
        (langgraph, "astream"),
        (openai_agents, "run"),
        (openai_agents, "run_streamed"),
        (pydantic_ai, "run"),
        (pydantic_ai, "run_stream"),
    ],
    ids=lambda param: f"{param[0].__name__}-{param[1]}",
)
def run(request, monitor):
    framework, mode = request.param
    return partial(framework, mode, monitor.client)


def noted(ran):
    """The numbers of the requests that hold a note."""
    return [number for number, request in enumerate(ran.requests, 1) if GUARD_NOTE_PREFIX in request]


def test_a_model_that_changes_course_on_the_note_finishes_and_has_recovered(run, monitor):
    ran = run(LOOP[:4] + HEALTHY[:4], Guard(stop_after=3))

    assert (noted(ran)[0], ran.stopped_over, stops(monitor)) == (5, None, [("natural", None)])
    assert monitor.history(only_run_id(monitor), "loop") == ["working", "stuck_loop", "working", "ended"]
    assert [event.action for event in monitor.events if isinstance(event, GuardActed)] == ["nudge"]


@pytest.mark.parametrize("tool", ["search", SECRET], ids=["a real tool", "a made-up one"])
def test_one_that_does_not_is_stopped_and_the_caller_can_tell(run, monitor, tool):
    ran = run([(tool, "same")] * 20, Guard(stop_after=3))

    assert (noted(ran)[0], ran.stopped_over, stops(monitor)) == (5, "stuck_loop", STOPPED)
    acts = [event.action for event in monitor.events if isinstance(event, GuardActed)]
    assert (acts, len(actions(monitor)), len(ran.requests)) == (["nudge", "nudge", "stop"], 7, 7)


@pytest.mark.parametrize(("calls", "shadow"), [(HEALTHY, False), (LOOP[:8], True)], ids=["healthy", "shadow"])
def test_the_messages_are_unchanged_unless_it_acts(run, calls, shadow):
    guarded = run(calls, Guard(stop_after=3, shadow=shadow))

    assert (guarded, len(guarded.requests)) == (run(calls, None), 9)


def test_a_langchain_agent_with_structured_output_ends_with_a_message_too(monitor):
    class Finding(BaseModel):
        text: str

    ran = langchain("invoke", monitor.client, LOOP, Guard(stop_after=1), response_format=Finding)

    assert (ran.stopped_over, stops(monitor)) == ("stuck_loop", STOPPED)


def test_a_graph_that_sends_a_stopped_agent_back_to_work_is_ended(monitor):
    handler = RunvitalsHandler(monitor.client)
    agent = create_agent(scripted_graphs.model(), middleware=[handler.middleware(Guard(stop_after=2))])
    graph = (
        StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").add_edge("agent", "agent")
    )

    with pytest.raises(GuardStop):
        graph.compile().invoke(
            {"messages": [AIMessage(SECRET)]}, {"callbacks": [handler], "recursion_limit": 20}
        )
    assert stops(monitor) == STOPPED


@pytest.mark.parametrize("mode", ["invoke", "astream"])
def test_a_handler_that_steers_no_model_still_stops_the_graph(monitor, mode):
    agent = scripted_graphs.scripted(*[scripted_graphs.call("search")] * 20)
    config = {"callbacks": [RunvitalsHandler(monitor.client, guard=Guard(stop_after=3))]}

    with pytest.raises(GuardStop):
        scripted_graphs.drive(mode, agent, scripted_graphs.QUESTION, config)
    assert (stops(monitor), len(actions(monitor))) == (STOPPED, 7)


async def test_the_agents_sdks_stop_has_the_run_so_far(monitor):
    agent = scripted_agents.scripted(*[scripted_agents.call("search")] * 20)

    with pytest.raises(GuardStop) as raised:
        await RunvitalsRunner(monitor.client, guard=Guard(stop_after=1)).run(agent, SECRET)
    kinds = [item.type for item in raised.value.run_data.new_items]
    assert (len(kinds), kinds.index("input_item")) == (2 * 5 + 1, 2 * 4)


@pytest.mark.parametrize("action", ["note", "stop"])
def test_a_persons_order_is_obeyed_once_at_the_next_model_call(run, monitor, action):
    channel = monitor.client._channel
    put = channel.outlet.put

    def answer_with_an_order(event):
        put(event)
        if len(actions(monitor)) >= 2:
            channel.pass_on(
                Order(run_id=event.run_id, ts=event.ts, order_id="o", action=action, by="ana", note="Hi")
            )

    channel.outlet.put = answer_with_an_order
    ran = run(HEALTHY[:4], Guard(remote=True))

    assert [event.order_id for event in monitor.events if isinstance(event, GuardActed)] == ["o"]
    if action == "stop":
        assert (ran.stopped_over, len(ran.requests)) == ("ordered", 2)
    else:
        assert (noted(ran), ran.requests[-1].count("says: Hi") > 0) == ([3, 4, 5], True)
