"""Real graphs with the fake model, sync and async, judged by the real fold."""

import asyncio

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.messages import AIMessage
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command

from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.streams.testing import Monitor
from tests.adapters.scripted_graphs import ANSWER, QUESTION, call, model, scripted, search
from tests.adapters.support import ROUTED, SECRET, actions, alarms, only_run_id, starts, stops, tokens

RESEARCH = [call("search", n) for n in range(8)]
APPROVED = ["waiting", "running", "finished"]


def test_a_healthy_run_finishes_with_no_alarm(run_graph, monitor):
    result = run_graph(scripted([call("search", "a"), call("search", "b")], *RESEARCH), task_class="brief")
    monitor.advance(1000)
    first, second, third = actions(monitor)[:3]

    assert result["messages"][-1].content == ANSWER
    assert (alarms(monitor), monitor.verdict(only_run_id(monitor), "stop")) == ([], "finished")
    assert [(event.agent, event.task_class) for event in starts(monitor)] == [("researcher", "brief")]
    assert first.batch == second.batch != third.batch
    assert tokens(monitor) == 9 * 50


def test_a_loop_is_caught_at_its_fourth_call(run_graph, monitor):
    run_graph(scripted(*[call("search")] * 5))

    assert [(change.to, change.evidence.get("step")) for change in monitor.alarms()] == [
        ("stuck_loop", 4),
        ("undelivered", None),
    ]


def test_the_recursion_limit_is_a_bounded_stop_and_still_raises(run_graph, monitor):
    with pytest.raises(GraphRecursionError):
        run_graph(scripted(*RESEARCH), recursion_limit=4)

    assert (alarms(monitor), stops(monitor)) == (["bounded_stop"], [("step_cap", "GraphRecursionError")])


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (ModelCallLimitMiddleware(run_limit=2), ("step_cap", "ModelCallLimitMiddleware")),
        (ToolCallLimitMiddleware(run_limit=2, exit_behavior="end"), ("step_cap", "ToolCallLimitMiddleware")),
        (ModelCallLimitMiddleware(run_limit=4), ("natural", None)),
    ],
)
def test_a_limit_that_ends_the_graph_normally_is_still_a_cap(run_graph, monitor, limit, expected):
    run_graph(scripted(*RESEARCH[:3], middleware=[limit]))

    assert stops(monitor) == [expected]


def test_a_limit_that_raises_is_a_cap(run_graph, monitor):
    with pytest.raises(Exception, match="limits exceeded"):
        run_graph(
            scripted(*RESEARCH, middleware=[ModelCallLimitMiddleware(run_limit=1, exit_behavior="error")])
        )

    assert stops(monitor) == [("step_cap", "ModelCallLimitExceededError")]


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
def test_the_older_prebuilt_agents_apology_is_a_cap(run_graph, monitor):
    run_graph(create_react_agent(model(*RESEARCH), [search]), recursion_limit=4)

    assert stops(monitor) == [("step_cap", "remaining_steps")]


def test_an_interrupt_in_a_tool_waits_quietly_and_its_restart_is_one_step(run_graph, monitor):
    agent = scripted(call("search"), call("pay"), saves=True)
    assert "__interrupt__" in run_graph(agent, thread="t-1", **ROUTED)
    monitor.advance(3000)
    run_graph(agent, Command(resume=SECRET), thread="t-1")

    assert (only_run_id(monitor), monitor.history("researcher:t-1", "stop")) == ("researcher:t-1", APPROVED)
    assert [(action.tool, action.error_class) for action in actions(monitor)] == [
        ("search", None),
        ("pay", None),
    ]
    assert alarms(monitor) == []


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"interrupt_before": ["tools"]}, None),
        (
            {"middleware": [HumanInTheLoopMiddleware({"search": True})]},
            Command(resume={"decisions": [{"type": "approve"}]}),
        ),
    ],
)
def test_the_other_ways_to_ask_are_approvals_too(run_graph, monitor, settings, answer):
    agent = scripted(call("search"), saves=True, **settings)
    run_graph(agent, thread="t-1", run_id="order-7", **ROUTED)
    run_graph(agent, answer, thread="t-1", run_id="order-7")

    assert (monitor.history("order-7", "stop"), len(actions(monitor))) == (APPROVED, 1)


def test_an_approval_with_no_approver_needs_a_person_until_the_thread_goes_on(run_graph, monitor):
    agent = scripted(call("pay"), saves=True)
    run_graph(agent, thread="t-1")
    run_graph(agent, thread="t-1")

    assert monitor.history("researcher:t-1", "stop") == ["waiting_unrouted", "running", "finished"]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (lambda: scripted(call("pay"), saves=True), "approval"),
        (lambda: scripted(call("search"), saves=True, interrupt_before=["tools"]), "approval"),
        (lambda: scripted(*RESEARCH, saves=True), "aborted"),
    ],
)
def test_leaving_a_stream_aborts_the_run_unless_it_has_paused(monitor, agent, cause):
    config = {"callbacks": [RunvitalsHandler(monitor.client)], "configurable": {"thread_id": "t-1"}}
    stream = agent().stream(QUESTION, config, stream_mode="updates")
    next(update for update in stream if "model" not in update)
    stream.close()

    assert [cause for cause, _ in stops(monitor)] == [cause]


def test_each_task_of_a_thread_begins_afresh(run_graph, monitor):
    agent = scripted(*[call("search"), AIMessage(ANSWER)] * 5, saves=True)
    for _ in range(5):
        run_graph(agent, thread="t-1")

    assert (len(actions(monitor)), alarms(monitor)) == (5, [])


def test_a_model_error_fails_the_run(run_graph, monitor):
    with pytest.raises(ConnectionError):
        run_graph(scripted(call("search"), ConnectionError(SECRET)))

    assert (alarms(monitor), stops(monitor)) == (["failed"], [("model_error", "ConnectionError")])


def test_an_answer_that_was_cut_off_is_no_natural_end(run_graph, monitor):
    run_graph(scripted(AIMessage(SECRET, response_metadata={"stop_reason": "max_tokens"})))

    assert stops(monitor) == [("token_cap", "max_tokens")]


def test_the_outcome_is_checked_before_the_graph_returns(run_graph, monitor):
    async def delivered():
        await asyncio.sleep(0.01)
        return True

    run_graph(scripted(call("search")), outcome=delivered)

    assert monitor.verdict(only_run_id(monitor), "stop") == "verified_complete"


async def test_one_handler_keeps_concurrent_runs_apart(monitor):
    config = {"callbacks": [RunvitalsHandler(monitor.client)]}
    await asyncio.gather(*(scripted(*[call("search")] * 3).ainvoke(QUESTION, config) for _ in range(4)))

    assert [len(actions(monitor, start.run_id)) for start in starts(monitor)] == [3] * 4
    assert alarms(monitor) == []


@pytest.mark.parametrize("part", ["runvitals.Client.run", "runvitals.Run.call", "runvitals.Call.finish"])
def test_a_fault_in_the_monitor_never_reaches_the_agent(part, monkeypatch):
    monkeypatch.setattr(part, lambda *arguments, **options: 1 / 0)
    handler = RunvitalsHandler(Monitor().client)
    handler.raise_error = True

    assert (
        scripted(call("search")).invoke(QUESTION, {"callbacks": [handler]})["messages"][-1].content == ANSWER
    )
