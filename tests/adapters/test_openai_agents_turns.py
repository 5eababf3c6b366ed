"""Who is at work in a run, what MCP servers say, and what comes between its turns."""

import sys
from pathlib import Path

import pytest
from agents import ToolGuardrailFunctionOutput, function_tool, tool_input_guardrail
from agents.mcp import MCPServerStdio

from runvitals.adapters.openai_agents import RunvitalsRunner
from tests.adapters.scripted_agents import call, drive, scripted, search
from tests.adapters.support import SECRET, actions, alarms, starts, tokens


@pytest.mark.parametrize("mode", ["run", "run_streamed"])
async def test_a_loop_after_a_handoff_is_put_down_to_the_agent_at_work(monitor, mode):
    billing = scripted(*[call("search")] * 4, name="billing")
    triage = scripted(call("transfer_to_billing"), name="triage", handoffs=[billing])
    await drive(RunvitalsRunner(monitor.client, "desk"), mode, triage)

    assert [(alarm.to, alarm.agent) for alarm in monitor.alarms()] == [
        ("stuck_loop", "billing"),
        ("undelivered", "billing"),
    ]
    assert [started.agent for started in starts(monitor)] == ["desk", "billing"]


async def test_a_sub_agent_is_in_its_callers_chain_and_pays_for_itself(monitor):
    runner = RunvitalsRunner(monitor.client)
    ask = runner.as_tool(scripted(name="reader"), "ask", "")
    await runner.run(
        scripted(("ask", {"input": SECRET}), tools=[ask]), SECRET, chain_id="job-1", detached=True
    )

    facts = [(each.chain_id, each.detached, tokens(monitor, each.run_id)) for each in starts(monitor)]
    assert facts == [("job-1", True, 100), ("job-1", None, 50)]


async def test_an_mcp_result_with_is_error_is_a_failure_and_the_users_extractor_still_runs(monitor):
    heard, program = [], {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_ledger.py"))]}
    settings = {"client_session_timeout_seconds": 60, "custom_data_extractor": heard.append}
    async with MCPServerStdio(program, **settings) as server:
        agent = scripted(*[call("post")] * 12, call("post", "other"), tools=[], mcp_servers=[server])
        await RunvitalsRunner(monitor.client).run(agent, SECRET, max_turns=20)

    assert [bool(action.error_class) for action in actions(monitor)] == [True] * 12 + [False]
    assert (alarms(monitor), len(heard)) == (["stuck_loop", "undelivered"], 13)


async def test_a_call_that_a_guardrail_rejects_is_no_failure_of_its_tool(monitor):
    refuse = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.reject_content(SECRET))
    guarded = function_tool(search.__wrapped__, tool_input_guardrails=[refuse])
    await RunvitalsRunner(monitor.client).run(scripted(call("search"), tools=[guarded]), SECRET)

    assert [(action.tool, action.error_class) for action in actions(monitor)] == [("search", "ToolBlocked")]


@pytest.mark.parametrize(("role", "loops"), [("user", False), ("developer", True)])
async def test_turns_under_one_id_that_get_nowhere_are_a_loop_unless_a_person_asked(monitor, role, loops):
    runner = RunvitalsRunner(monitor.client, run_id="chat-1")
    for turn in range(8):
        await runner.run(scripted(call("search")), [{"role": role, "content": f"And on day {turn}?"}])

    assert ("stuck_loop" in alarms(monitor)) == loops


@pytest.mark.parametrize("mode", ["run", "run_streamed"])
@pytest.mark.parametrize("behaviour", ["run_llm_again", "stop_on_first_tool"])
async def test_a_plain_sub_agents_tokens_count_once_beside_a_watched_ones(monitor, mode, behaviour):
    runner = RunvitalsRunner(monitor.client)
    plain = scripted(call("search"), name="plain").as_tool("plain", "")
    watched = runner.as_tool(scripted(name="watched"), "watched", "")
    both = [("plain", {"input": SECRET}), ("watched", {"input": SECRET})]
    result = await drive(runner, mode, scripted(both, tools=[plain, watched], tool_use_behavior=behaviour))

    assert tokens(monitor) == result.context_wrapper.usage.total_tokens
    assert tokens(monitor, starts(monitor)[1].run_id) == 50


async def test_what_a_supervisor_tells_a_new_child_is_no_news_from_a_person(monitor):
    runner = RunvitalsRunner(monitor.client)
    async with monitor.client.run("supervisor"):
        for attempt in range(4):
            await runner.run(scripted(*[call("search")] * 4), f"Try {attempt}.", run_id=f"job-{attempt}")
    monitor.advance(2)

    assert [incident.to for incident in monitor.incidents] == ["respawning"]


async def test_a_chat_inside_another_run_still_hears_its_person(monitor):
    runner = RunvitalsRunner(monitor.client)
    for turn in range(8):
        async with monitor.client.run("request"):
            await runner.run(scripted(call("search")), f"And on day {turn}?", run_id="chat")

    assert alarms(monitor) == []
