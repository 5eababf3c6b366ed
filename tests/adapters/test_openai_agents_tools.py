"""Tools that fail, time out, do not exist, or are agents themselves."""

import asyncio

import agents
import pytest
from agents import RunConfig, Runner, ShellTool, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from runvitals.adapters.openai_agents import RunvitalsRunner
from tests.adapters.scripted_agents import ANSWER, broken, call, scripted
from tests.adapters.support import ROUTED, SECRET, actions, alarms, starts, stops


@pytest.fixture
def runner(monitor):
    return RunvitalsRunner(monitor.client, **ROUTED)


def failing(**settings):
    return function_tool(broken.__wrapped__, **settings)


def slow(**settings):
    async def broken(query: str) -> str:
        await asyncio.Event().wait()

    return function_tool(broken, timeout=0.01, **settings)


async def apologise(context, error):
    return "Try later."


@pytest.mark.parametrize(
    ("tool", "run_config", "error_class"),
    [
        (failing(), None, "PermissionError"),
        (failing(), RunConfig(tool_error_formatter=lambda details: "Formatted."), "PermissionError"),
        (failing(failure_error_function=apologise), {"workflow_name": "w"}, "PermissionError"),
        (slow(), None, "ToolTimeoutError"),
        (slow(timeout_error_function=apologise), None, "ToolTimeoutError"),
    ],
)
async def test_a_tool_error_is_a_failed_step_and_the_model_is_told_the_same(
    runner, monitor, tool, run_config, error_class
):
    plain = await Runner.run(scripted(call("broken"), tools=[tool]), SECRET, run_config=run_config)
    watched = await runner.run(scripted(call("broken"), tools=[tool]), SECRET, run_config=run_config)

    assert watched.to_input_list() == plain.to_input_list()
    assert [action.error_class for action in actions(monitor)] == [error_class]
    assert (alarms(monitor), stops(monitor)) == ([], [("natural", None)])


@pytest.mark.parametrize(
    ("tool", "error_class"),
    [
        (failing(failure_error_function=None), "PermissionError"),
        (slow(timeout_behavior="raise_exception"), "ToolTimeoutError"),
    ],
)
async def test_a_tool_error_that_ends_the_run_is_its_cause(runner, monitor, tool, error_class):
    with pytest.raises(agents.AgentsException):
        await runner.run(scripted(call("broken"), tools=[tool]), SECRET)

    assert [action.error_class for action in actions(monitor)] == [error_class]
    assert (alarms(monitor), stops(monitor)) == (["failed"], [("tool_error", error_class)])


async def test_varied_calls_that_keep_failing_alike_are_a_loop(runner, monitor):
    await runner.run(scripted(*(call("broken", n) for n in range(9))), SECRET)

    assert [change.evidence["rule"] for change in monitor.alarms() if change.check == "loop"] == ["stale"]


async def test_calling_a_tool_that_does_not_exist_is_a_loop_too(runner, monitor):
    run_config = {"tool_not_found_behavior": "return_error_to_model"}
    await runner.run(scripted(*[call(SECRET)] * 4), SECRET, run_config=run_config)

    assert alarms(monitor) == ["stuck_loop", "undelivered"]


@pytest.mark.parametrize(("commands", "expected"), [("aaaa", ["stuck_loop", "undelivered"]), ("abcd", [])])
async def test_a_shell_tool_is_judged_by_its_commands(runner, monitor, commands, expected):
    shell = {"type": "shell_call", "status": "completed"}
    turns = [
        [shell | {"id": f"s{n}", "call_id": f"s{n}", "action": {"commands": [f"{SECRET} {command}"]}}]
        for n, command in enumerate(commands)
    ]
    await runner.run(scripted(*turns, tools=[ShellTool(executor=lambda request: SECRET)]), SECRET)

    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (["shell"] * 4, expected)


@pytest.mark.parametrize(("works", "expected"), [(False, ["stuck_loop", "undelivered"]), (True, [])])
async def test_handing_back_and_forth_is_a_loop_unless_work_is_done_between(runner, monitor, works, expected):
    def rounds(name, *turns):
        agent = scripted(name=name)
        agent.model = ScriptedModel([*turns, [assistant_message(ANSWER)]])
        return agent

    def ask(tool, n):
        return [function_call(*call(tool, n), call_id=f"{tool}-{n}")]

    hub = rounds("hub", *(ask("transfer_to_clerk", n) for n in range(8)))
    steps = ["search"] * works + ["transfer_to_hub"]
    clerk = rounds("clerk", *(ask(tool, n) for n in range(8) for tool in steps))
    hub.handoffs, clerk.handoffs = [clerk], [hub]
    await runner.run(hub, SECRET, max_turns=None)

    assert (alarms(monitor), stops(monitor)) == (expected, [("natural", None)])


def boss(runner, helper, **settings):
    return scripted(
        ("ask", {"input": SECRET}), name="boss", tools=[runner.as_tool(helper, "ask", "", **settings)]
    )


@pytest.mark.parametrize("settings", [{}, {"failure_error_function": apologise}])
async def test_a_sub_agent_is_a_child_run_with_its_own_loop_and_cap(runner, monitor, settings):
    result = await runner.run(boss(runner, scripted(*[call("search")] * 9), max_turns=5, **settings), SECRET)
    parent, child = starts(monitor)

    assert (result.final_output, child.parent_run_id) == (ANSWER, parent.run_id)
    assert alarms(monitor, child.run_id) == ["stuck_loop", "bounded_stop"]
    assert alarms(monitor, parent.run_id) == []
    assert [bool(action.error_class) for action in actions(monitor, parent.run_id)] == [True]


async def test_a_sub_agents_unseen_exception_is_not_guessed_at(runner, monitor):
    await runner.run(boss(runner, scripted(ConnectionError(SECRET))), SECRET)

    assert stops(monitor) == [(None, "error"), ("natural", None)]


async def test_a_plain_sub_agents_error_is_not_put_down_to_the_call_with_the_same_id(runner, monitor):
    helper = scripted(call("broken")).as_tool("ask", "")
    await runner.run(scripted(("ask", {"input": SECRET}), tools=[helper]), SECRET)

    assert [(action.tool, action.error_class) for action in actions(monitor)] == [("ask", None)]


async def test_a_sub_agents_approval_is_its_parents(runner, monitor):
    agent = boss(runner, scripted(call("pay")))
    paused = await runner.run(agent, SECRET)
    monitor.advance(3000)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await runner.run(agent, state)

    assert monitor.history(starts(monitor)[0].run_id, "stop") == ["waiting", "running", "finished"]
    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (["pay", "ask"], [])
