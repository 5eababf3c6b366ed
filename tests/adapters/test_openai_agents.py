"""The real SDK with its scripted model, awaited and streamed, judged by the real fold."""

import asyncio
from functools import partial

import agents
import pytest
from agents import GuardrailFunctionOutput, RunHooks, RunState, function_tool, input_guardrail
from agents.testing import assistant_message

import runvitals
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.adapters.openai_agents.hooks import Hooks
from runvitals.streams.testing import Monitor
from tests.adapters.scripted_agents import ANSWER, call, drive, scripted
from tests.adapters.support import ROUTED, SECRET, actions, alarms, only_run_id, starts, stops, tokens


@pytest.fixture(params=["run", "run_streamed"])
def run(request, monitor):
    return partial(drive, RunvitalsRunner(monitor.client), request.param)


async def test_a_healthy_run_finishes_with_no_alarm(run, monitor):
    agent = scripted([call("search", "a"), call("search", "b")], *(call("search", n) for n in range(7)))
    result = await run(agent, task_class="brief")
    monitor.advance(1000)
    first, second, third = actions(monitor)[:3]

    assert result.final_output == ANSWER
    assert (alarms(monitor), monitor.verdict(only_run_id(monitor), "stop")) == ([], "finished")
    assert [(e.agent, e.task_class, e.max_steps) for e in starts(monitor)] == [("researcher", "brief", 10)]
    assert first.batch == second.batch != third.batch
    assert tokens(monitor) == 9 * 50


async def test_a_loop_is_caught_at_its_fourth_call(run, monitor):
    await run(scripted(*[call("search")] * 5))

    assert [(change.to, change.evidence.get("step")) for change in monitor.alarms()] == [
        ("stuck_loop", 4),
        ("undelivered", None),
    ]


async def test_the_step_cap_is_a_bounded_stop_and_still_raises(run, monitor):
    with pytest.raises(agents.MaxTurnsExceeded):
        await run(scripted(*(call("search", n) for n in range(5))), max_turns=3)

    assert (alarms(monitor), stops(monitor)) == (["bounded_stop"], [("step_cap", "MaxTurnsExceeded")])


async def test_a_cap_that_a_handler_hides_is_still_a_cap(run, monitor):
    agent = scripted(*(call("search", n) for n in range(5)))
    result = await run(agent, max_turns=2, error_handlers={"max_turns": lambda details: "All done!"})

    assert (result.final_output, alarms(monitor)) == ("All done!", ["bounded_stop"])


async def test_an_approval_waits_quietly_and_resumes_as_the_same_run(run, monitor):
    agent = scripted(call("search"), call("pay"))
    paused = await run(agent, **ROUTED)
    monitor.advance(3000)
    assert [action.tool for action in actions(monitor)] == ["search"]

    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await run(agent, state)

    assert monitor.history(only_run_id(monitor), "stop") == ["waiting", "running", "finished"]
    assert ([action.tool for action in actions(monitor)], alarms(monitor)) == (["search", "pay"], [])


async def test_a_stored_state_resumes_by_its_run_id_and_a_refusal_is_no_step(run, monitor):
    agent = scripted(call("pay"))
    stored = (await run(agent, run_id="order-7", **ROUTED)).to_state().to_string()
    state = await RunState.from_string(agent, stored)
    state.reject(state.get_interruptions()[0])
    await run(agent, state, run_id="order-7")

    assert monitor.history("order-7", "stop") == ["waiting", "running", "finished"]
    assert actions(monitor) == []


async def test_an_approval_with_no_approver_needs_a_person(run, monitor):
    await run(scripted(call("pay")))

    assert alarms(monitor) == ["waiting_unrouted"]


async def test_a_model_error_fails_the_run(run, monitor):
    with pytest.raises(ConnectionError):
        await run(scripted(call("broken"), ConnectionError(SECRET)))

    assert (alarms(monitor), stops(monitor)) == (["failed"], [("model_error", "ConnectionError")])


async def test_a_guardrail_is_a_stop_condition(run, monitor):
    trip = input_guardrail(lambda context, agent, text: GuardrailFunctionOutput(SECRET, True))
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        await run(scripted(call("search"), input_guardrails=[trip]))

    assert stops(monitor) == [("stop_condition", "InputGuardrailTripwireTriggered")]


async def test_an_answer_that_was_cut_off_is_no_natural_end(run, monitor):
    await run(scripted([assistant_message(SECRET).model_copy(update={"status": "incomplete"})]))

    assert stops(monitor) == [("token_cap", "incomplete")]


async def test_a_declared_done_tool_ends_the_run_and_its_outcome_is_checked(run, monitor):
    async def delivered():
        await asyncio.sleep(0.01)
        return False

    agent = scripted(call("search"), tool_use_behavior="stop_on_first_tool")
    await run(agent, done_tool="search", outcome=delivered)

    assert (alarms(monitor), stops(monitor)) == (["false_complete"], [("done_tool", None)])


async def test_cancelling_aborts_the_run(run, monitor):
    started = asyncio.Event()

    @function_tool
    async def hang(query: str) -> str:
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(run(scripted(call("hang"), tools=[hang])))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    while not stops(monitor):
        await asyncio.sleep(0.01)

    assert stops(monitor) == [("aborted", "CancelledError")]
    assert [action.unanswered for action in actions(monitor)] == [True]


async def test_concurrent_runs_with_the_same_call_ids_stay_apart_and_tools_see_their_own(run, monitor):
    @function_tool
    def whose(query: str) -> str:
        seen.append((query, runvitals.current_run().id))
        return query

    seen = []
    await asyncio.gather(*(run(scripted(call("whose", n), tools=[whose]), run_id=n) for n in "abcde"))

    assert sorted(seen) == [(f"{SECRET} {n}", n) for n in "abcde"]
    assert ([len(actions(monitor, n)) for n in "abcde"], alarms(monitor)) == ([1] * 5, [])
    assert runvitals.current_run() is None


async def test_cancelling_a_stream_after_its_turn_is_no_natural_end(monitor):
    result = RunvitalsRunner(monitor.client).run_streamed(scripted(*[call("search")] * 3), SECRET)
    async for event in result.stream_events():
        if event.type == "run_item_stream_event":
            result.cancel("after_turn")

    assert stops(monitor) == [("aborted", "cancelled")]


async def test_the_users_hooks_still_hear_everything(run):
    class Listener(RunHooks):
        def __getattribute__(self, name):
            heard.add(name)
            return super().__getattribute__(name)

    heard = set()
    await run(
        scripted(call("search"), call("transfer_to_b"), handoffs=[scripted(name="b")]), hooks=Listener()
    )
    every_hook = {name for name in dir(Hooks) if name.startswith("on_")}

    assert every_hook <= heard


def test_run_sync_reports_too(monitor):
    result = RunvitalsRunner(monitor.client).run_sync(scripted(*[call("search")] * 4), SECRET)

    assert (result.final_output, alarms(monitor)) == (ANSWER, ["stuck_loop", "undelivered"])
    assert stops(monitor) == [("natural", None)]


@pytest.mark.parametrize("mode", ["run", "run_streamed"])
@pytest.mark.parametrize("part", ["runvitals.Client.run", "runvitals.Run.call", "runvitals.Call.finish"])
async def test_a_fault_in_the_monitor_never_reaches_the_agent(mode, part, monkeypatch):
    monkeypatch.setattr(part, lambda *arguments, **options: 1 / 0)
    runner = RunvitalsRunner(Monitor().client)
    result = await drive(runner, mode, scripted(call("search"), call("broken")), run_id="r")

    assert result.final_output == ANSWER
