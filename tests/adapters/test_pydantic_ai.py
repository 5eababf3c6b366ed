"""Pydantic AI's runs, tools, approvals and sub-agents."""

import asyncio
from contextlib import suppress

import pytest
from pydantic_ai import (
    CallDeferred,
    DeferredToolResults,
    ModelRequest,
    ModelRetry,
    RunTimedOut,
    UsageLimitExceeded,
    UsageLimits,
)

import runvitals
from runvitals.adapters.pydantic_ai import RunvitalsCapability
from runvitals.events import UserInput
from tests.adapters.scripted_pydantic import ANSWER, call, drive, scripted
from tests.adapters.support import (
    ROUTED,
    SECRET,
    actions,
    alarms,
    model_calls,
    only_run_id,
    starts,
    stops,
    tokens,
)


@pytest.fixture
def reported(monitor):
    return lambda *turns, options=(), **settings: scripted(
        *turns, capabilities=[RunvitalsCapability(monitor.client, **dict(options))], **settings
    )


@pytest.fixture(params=["run", "run_stream"])
def mode(request):
    return request.param


async def test_a_healthy_run_finishes_with_every_model_call_counted(mode, reported, monitor):
    assert await drive(mode, reported(*(call("search", n) for n in range(8)))) == ANSWER

    (started,) = starts(monitor)
    assert (started.agent, started.chain_id, started.max_steps) == ("researcher", started.run_id, 50)
    assert (len(actions(monitor)), alarms(monitor), stops(monitor)) == (8, [], [("natural", None)])
    assert [bool(each.reply) for each in model_calls(monitor)] == [False] * 8 + [True]


async def test_a_loop_is_caught_at_its_fourth_call(mode, reported, monitor):
    await drive(mode, reported(*[call("search")] * 4))

    assert alarms(monitor) == ["stuck_loop", "undelivered"]


async def test_one_capability_serves_runs_at_once(monitor):
    capability = RunvitalsCapability(monitor.client)
    await asyncio.gather(*(scripted(call("search")).run(SECRET, capabilities=[capability]) for _ in range(5)))

    assert [
        (len(actions(monitor, each.run_id)), tokens(monitor, each.run_id)) for each in starts(monitor)
    ] == [(1, 100)] * 5


@pytest.mark.parametrize(
    ("turn", "limits", "stop"),
    [
        (call("search"), {"request_limit": 1}, ("step_cap", "UsageLimitExceeded")),
        (call("search"), {"total_tokens_limit": 5}, ("token_cap", "UsageLimitExceeded")),
        (call("broken"), {}, ("tool_error", "PermissionError")),
        (ConnectionError(SECRET), {}, ("model_error", "ConnectionError")),
    ],
)
async def test_the_cause_of_a_stop(mode, reported, monitor, turn, limits, stop):
    with pytest.raises((UsageLimitExceeded, OSError)):
        await drive(mode, reported(turn), usage_limits=UsageLimits(**limits))

    assert (stops(monitor), len(model_calls(monitor))) == ([stop], 1)


async def test_a_timeout_is_a_deadline_and_a_cancellation_is_not(reported, monitor):
    working = asyncio.Event()

    async def hang(query: str):
        working.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(reported(call("hang"), tools=[hang]).run(SECRET))
    await working.wait()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    with pytest.raises(RunTimedOut):
        await reported(call("hang"), tools=[hang]).run(SECRET, timeout=0.3)

    assert [cause for cause, _ in stops(monitor)] == ["aborted", "timeout"]
    assert [bool(started.deadline_at) for started in starts(monitor)] == [False, True]


async def test_a_retry_and_invalid_arguments_are_failed_steps(reported, monitor):
    def fussy(query: str):
        raise ModelRetry(SECRET)

    await reported(call("fussy"), ("search", {"wrong": SECRET}), tools=[fussy]).run(SECRET)

    assert [(action.tool, bool(action.error_class)) for action in actions(monitor)] == [
        ("fussy", True),
        ("search", True),
    ]
    assert stops(monitor) == [("natural", None)]


async def test_a_validator_that_keeps_refusing_one_reply_is_a_loop(reported, monitor):
    agent = reported(retries=7)

    @agent.output_validator
    def refuse(output):
        raise ModelRetry(SECRET)

    with pytest.raises(Exception, match="retries"):
        await agent.run(SECRET)

    assert alarms(monitor) == ["stuck_loop", "failed"]
    _, *refusals = (event for event in monitor.events if isinstance(event, UserInput))
    assert {event.automatic for event in refusals} == {True}


async def test_an_approval_waits_and_its_conversation_resumes_the_run(reported, monitor):
    agent = reported(call("pay"), options=ROUTED)
    paused = await agent.run(SECRET)
    answers = paused.output.build_results(approve_all=True)
    await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)

    assert monitor.history(only_run_id(monitor), "stop") == ["waiting", "running", "finished"]
    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (["pay"], [])


async def test_a_call_that_runs_elsewhere_is_no_approval(reported, monitor):
    def elsewhere(query: str):
        raise CallDeferred

    agent = reported(call("elsewhere"), tools=[elsewhere], options={"pause_timeout_s": 3600})
    paused = await agent.run(SECRET)
    monitor.advance(3000)
    answers = DeferredToolResults(calls={"call-0": SECRET})
    await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)

    assert ("waiting" in monitor.history(only_run_id(monitor), "loop"), alarms(monitor)) == (True, [])


async def test_a_chat_that_asks_for_the_same_call_each_turn_is_no_loop(reported, monitor):
    agent, history = reported(*[call("search"), ANSWER] * 8), []
    for turn in range(8):
        history = (await agent.run(f"And on day {turn}?", message_history=history)).all_messages()

    assert (len(actions(monitor, only_run_id(monitor))), alarms(monitor)) == (8, [])
    assert [event.automatic for event in monitor.events if isinstance(event, UserInput)] == [None] * 8


@pytest.mark.parametrize("detached", [None, True])
async def test_an_agent_in_a_tool_is_a_child_in_the_same_chain(reported, monitor, detached):
    reader = reported(call("search"), name="reader", options={"detached": detached})

    async def ask(query: str):
        runvitals.current_run().progress(query)
        return (await reader.run(query)).output

    await reported(call("ask"), tools=[ask]).run(SECRET)

    root, child = starts(monitor)
    assert (child.agent, child.parent_run_id, child.chain_id) == ("reader", root.run_id, root.run_id)
    assert (child.detached, tokens(monitor, root.run_id), tokens(monitor, child.run_id)) == (
        detached,
        100,
        100,
    )
    assert runvitals.current_run() is None


@pytest.mark.parametrize(
    "asking",
    [
        lambda text: {"user_prompt": text},
        lambda text: {"message_history": [ModelRequest.user_text_prompt(text)]},
    ],
    ids=["with no history", "at the end of the history"],
)
async def test_new_questions_in_one_conversation_are_no_restart_loop(monitor, asking):
    for number in range(7):
        agent = scripted(call("search"), capabilities=[RunvitalsCapability(monitor.client)])
        await agent.run(**asking(f"Question {number}"), conversation_id="chat-1")

    assert alarms(monitor) == []
