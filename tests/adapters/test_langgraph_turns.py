"""Who is at work in a graph, what its models cost and say, and what comes between its turns."""

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph

from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.events import UserInput
from tests.adapters.scripted_graphs import USAGE, call, model, scripted
from tests.adapters.support import ROUTED, SECRET, actions, alarms, only_run_id, starts, stops, tokens


def test_a_loop_is_put_down_to_the_agent_at_work(run_graph, monitor):
    graph = StateGraph(MessagesState).add_edge(START, "first").add_edge("first", "second")
    graph.add_node("first", scripted(call("search", 1), name="triage"))
    graph.add_node("second", scripted(*[call("search")] * 4, name="billing"))
    run_graph(graph.compile())

    assert [(alarm.to, alarm.agent) for alarm in monitor.alarms()] == [
        ("stuck_loop", "billing"),
        ("undelivered", "billing"),
    ]


def test_a_name_that_was_given_stands_while_no_other_agent_works(run_graph, monitor):
    run_graph(scripted(call("search")), agent="desk")

    assert [started.agent for started in starts(monitor)] == ["desk"]


def test_a_graph_can_be_a_detached_member_of_a_chain(run_graph, monitor):
    with monitor.client.run("boss", chain_id="job-1"):
        run_graph(scripted(), detached=True)

    assert [(each.chain_id, each.detached) for each in starts(monitor)] == [("job-1", None), ("job-1", True)]


def test_the_last_reply_counts_and_so_do_the_models_that_a_tool_uses(run_graph, monitor):
    answer = AIMessage(SECRET, usage_metadata=USAGE)

    @tool(description="Asks a model, bare and in a chain.")
    def study(query: str) -> str:
        return (RunnableLambda(str.title) | model(answer)).invoke(model(answer).invoke(query).text).text

    run_graph(scripted(call("study"), answer, tools=[study]))

    assert tokens(monitor, only_run_id(monitor)) == 4 * 50


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (lambda messages: messages, ["stuck_loop", "undelivered"]),
        (lambda messages: f"Is page {len(messages)} relevant?", []),
        (lambda messages: [("user", "Spam?"), ("ai", "No."), ("user", f"Document {len(messages)}")], []),
    ],
    ids=["a conversation", "a grader", "a grader with examples"],
)
def test_one_reply_over_and_over_is_a_loop_unless_the_questions_differ(run_graph, monitor, prompt, expected):
    replies = model()
    graph = StateGraph(MessagesState).add_edge(START, "talk")
    graph.add_node("talk", lambda state: {"messages": replies.invoke(prompt(state["messages"]))})
    graph.add_conditional_edges("talk", lambda state: END if len(state["messages"]) > 6 else "talk")
    run_graph(graph.compile())

    assert alarms(monitor) == expected


def test_a_call_that_a_middleware_blocks_is_no_failure_of_its_tool(run_graph, monitor):
    class Blocker(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            if request.tool_call["id"] == "call-0-0":
                return handler(request)
            return ToolMessage("No.", status="error", tool_call_id=request.tool_call["id"])

        async def awrap_tool_call(self, request, handler):
            answer = self.wrap_tool_call(request, handler)
            return answer if isinstance(answer, ToolMessage) else await answer

    run_graph(scripted(call("search", 1), call("search", 2), middleware=[Blocker()]))

    assert [(each.tool, each.error_class) for each in actions(monitor)] == [
        ("search", None),
        ("search", "ToolBlocked"),
    ]


def test_only_a_persons_message_is_their_input(run_graph, monitor):
    agent, summary = scripted(saves=True), {"lc_source": "summarization"}
    for message in (("user", SECRET), SystemMessage(SECRET), HumanMessage(SECRET, additional_kwargs=summary)):
        run_graph(agent, {"messages": [message]}, thread="t-1")

    inputs = [event for event in monitor.events if isinstance(event, UserInput)]
    assert [(each.automatic, bool(each.signature)) for each in inputs] == [
        (None, True),
        (True, True),
        (True, True),
    ]


@pytest.mark.parametrize("at", [{"interrupt_after": ["tools"]}, {"interrupt_before": ["tools"]}], ids=str)
def test_a_breakpoint_can_be_declared_no_approval(run_graph, monitor, at):
    agent = scripted(call("search"), saves=True, **at)
    run_graph(agent, thread="t-1", pause_timeout_s=3600)
    monitor.advance(3000)
    run_graph(agent, None, thread="t-1", pause_timeout_s=3600)

    assert (monitor.history("researcher:t-1", "stop"), alarms(monitor)) == (["finished"], [])


def test_a_breakpoint_that_nobody_comes_back_to_is_noticed(run_graph, monitor):
    run_graph(
        scripted(call("search"), saves=True, interrupt_after=["tools"]), thread="t-1", pause_timeout_s=60
    )
    monitor.advance(3000)

    assert "unreachable" in alarms(monitor)


@pytest.mark.parametrize(("turn", "at", "options"), [("pay", None, {}), ("search", ["tools"], ROUTED)])
def test_a_question_or_a_breakpoint_with_an_approver_stays_an_approval(run_graph, monitor, turn, at, options):
    run_graph(
        scripted(call(turn), saves=True, interrupt_before=at), thread="t-1", pause_timeout_s=60, **options
    )

    assert monitor.verdict("researcher:t-1", "stop") == ("waiting" if options else "waiting_unrouted")


def test_a_models_failure_is_not_put_down_to_an_earlier_reply_that_was_cut_off(run_graph, monitor):
    cut_off = AIMessage(
        "", tool_calls=[call("search") | {"id": "c"}], response_metadata={"finish_reason": "length"}
    )
    with pytest.raises(ConnectionError):
        run_graph(scripted(cut_off, ConnectionError(SECRET)))

    assert stops(monitor) == [("model_error", "ConnectionError")]


def test_new_questions_under_one_run_id_are_no_restart_loop(monitor):
    config = {"callbacks": [RunvitalsHandler(monitor.client, run_id="chat-1")]}
    for number in range(7):
        scripted(call("search")).invoke({"messages": [("user", f"Question {number}")]}, config)

    assert alarms(monitor) == []
