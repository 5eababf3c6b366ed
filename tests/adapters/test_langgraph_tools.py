"""Tools that fail, do not exist, hand off or are agents themselves, and graphs built by hand."""

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.content import create_text_block
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

import runvitals
from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.events import Progress
from tests.adapters.scripted_graphs import QUESTION, call, model, scripted, search
from tests.adapters.support import ROUTED, SECRET, actions, alarms, only_run_id, starts, stops


def test_a_tool_error_that_ends_the_run_is_its_cause(run_graph, monitor):
    with pytest.raises(PermissionError):
        run_graph(scripted(call("broken")))

    assert [action.error_class for action in actions(monitor)] == ["PermissionError"]
    assert (alarms(monitor), stops(monitor)) == (["failed"], [("tool_error", "PermissionError")])


def test_errors_that_the_run_survives_are_failed_steps_and_no_stop(run_graph, monitor):
    @tool(description="Declines.")
    def declines(query: str) -> str:
        raise ToolException(f"Not today, {SECRET}")

    declines.handle_tool_error = True
    invalid = {"name": "search", "args": {"wrong": SECRET}}
    run_graph(scripted(invalid, call("declines"), tools=[search, declines]))

    assert [bool(action.error_class) for action in actions(monitor)] == [True, True]
    assert (alarms(monitor), stops(monitor)) == ([], [("natural", None)])


def test_the_frameworks_own_retries_are_one_step_and_no_loop(run_graph, monitor):
    retries = ToolRetryMiddleware(max_retries=6, initial_delay=0, jitter=False, on_failure="error")
    with pytest.raises(PermissionError):
        run_graph(scripted(call("broken"), middleware=[retries]))

    assert (len(actions(monitor)), alarms(monitor)) == (1, ["failed"])
    assert stops(monitor) == [("tool_error", "PermissionError")]


def test_a_model_that_reuses_one_call_id_still_shows_its_loop(run_graph, monitor):
    ask = AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "always"}])
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([search])).add_edge(START, "model")
    replies = model(*[ask] * 4)
    graph.add_node("model", lambda state: {"messages": [replies.invoke(state["messages"])]})
    run_graph(graph.add_conditional_edges("model", tools_condition).add_edge("tools", "model").compile())

    assert (len(actions(monitor)), alarms(monitor)) == (4, ["stuck_loop", "undelivered"])


def test_calling_a_tool_that_does_not_exist_is_a_loop_too(run_graph, monitor):
    run_graph(scripted(*[call(SECRET)] * 4))

    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (
        ["(unknown tool)"] * 4,
        ["stuck_loop", "undelivered"],
    )


def test_the_ids_inside_a_command_do_not_hide_a_loop(run_graph, monitor):
    @tool(description="Updates the state.")
    def note(query: str, runtime: ToolRuntime) -> Command:
        message = ToolMessage([create_text_block(query)], tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    run_graph(scripted(*[call("note")] * 4, tools=[note]))

    assert alarms(monitor) == ["stuck_loop", "undelivered"]


def test_a_handoff_between_subgraphs_is_a_step_of_one_run(run_graph, monitor):
    @tool(description="Hands off.")
    def transfer(query: str) -> Command:
        return Command(goto="clerk", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_edge(START, "hub")
    graph.add_node("hub", scripted(call("transfer"), tools=[transfer]), destinations=("clerk",))
    graph.add_node("clerk", scripted(call("search")))
    run_graph(graph.compile())

    steps = [(action.tool, action.error_class) for action in actions(monitor, only_run_id(monitor))]
    assert (steps, stops(monitor)) == ([("transfer", None), ("search", None)], [("natural", None)])


def boss(helper):
    @tool(description="Delegates.")
    def ask(query: str) -> str:
        return helper.invoke(QUESTION)["messages"][-1].content

    return scripted(call("ask"), name="boss", tools=[ask], saves=True)


def test_a_sub_agent_in_a_tool_is_a_child_run_with_its_own_loop(run_graph, monitor):
    run_graph(boss(scripted(*[call("search")] * 4)), thread="t-1")
    parent, child = starts(monitor)

    assert (child.agent, child.parent_run_id, child.chain_id) == (
        "researcher",
        parent.run_id,
        parent.chain_id,
    )
    assert (alarms(monitor, child.run_id), alarms(monitor, parent.run_id)) == (
        ["stuck_loop", "undelivered"],
        [],
    )
    assert [action.tool for action in actions(monitor, parent.run_id)] == ["ask"]
    assert stops(monitor) == [("natural", None)] * 2


def test_a_sub_agents_approval_is_its_parents(run_graph, monitor):
    agent = boss(scripted(call("pay")))
    run_graph(agent, thread="t-1", **ROUTED)
    monitor.advance(3000)
    run_graph(agent, Command(resume="yes"), thread="t-1")

    assert monitor.history("boss:t-1", "stop") == ["waiting", "running", "finished"]
    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (["pay", "ask"], [])


def test_a_tools_own_helpers_are_neither_steps_nor_runs(run_graph, monitor):
    @tool(description="Uses a chain and a tool.")
    def study(query: str) -> str:
        return RunnableLambda(str.title).invoke(search.invoke({"query": query}))

    run_graph(scripted(call("study"), tools=[study]))

    assert [action.tool for action in actions(monitor, only_run_id(monitor))] == ["study"]


def test_a_tool_sees_its_run_and_the_caller_does_not(run_graph, monitor):
    @tool(description="Reports progress.")
    def load(query: str) -> str:
        runvitals.current_run().progress(query)
        return "ok"

    run_graph(scripted(call("load"), tools=[load]))

    assert [event.run_id for event in monitor.events if isinstance(event, Progress)] == [only_run_id(monitor)]
    assert runvitals.current_run() is None


def test_a_node_may_call_tools_itself_and_report_progress(monitor):
    def poll(state, config):
        handler.run_for(config).progress("nothing yet")
        for _ in range(5):
            search.invoke({"query": SECRET})

    handler = RunvitalsHandler(monitor.client)
    graph = StateGraph(MessagesState).add_node(poll).add_edge(START, "poll").compile()
    graph.with_config(callbacks=[handler]).invoke(QUESTION)

    assert (alarms(monitor), runvitals.current_run()) == (["stuck_loop", "undelivered"], None)
    assert handler.run_for({}) is None


def test_a_made_up_name_stays_here_though_a_node_answers_it_as_if_all_were_well(monitor, run_graph):
    llm = model(call(SECRET))

    def answer(state):
        return {
            "messages": ToolMessage("No such tool.", tool_call_id=state["messages"][-1].tool_calls[0]["id"])
        }

    graph = StateGraph(MessagesState).add_node("tools", answer)
    graph.add_node("model", lambda state: {"messages": llm.invoke(state["messages"])})
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    run_graph(graph.compile())

    assert [action.tool for action in actions(monitor)] == ["(unknown tool)"]
