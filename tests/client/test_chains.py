"""What a run says of its chain, its agent, its model calls and its input."""

import pytest

from runvitals.events import ModelCall, RunStarted, UserInput


def test_the_roots_id_is_passed_down_as_the_chain(monitor, sent):
    with monitor.client.run(run_id="root"), monitor.client.run() as child:
        child.child(detached=True)
    monitor.client.run(parent_run_id="root")
    monitor.client.run(parent_run_id=child.id, chain_id=child.chain_id)
    assert [started.chain_id for started in sent(RunStarted)] == ["root"] * 5


def test_a_detached_child_has_neither_its_parents_wait_nor_its_deadline(monitor, sent):
    parent = monitor.client.run(timeout_s=60)
    parent.child(detached=True)
    started = sent(RunStarted)[1]
    assert (started.parent_run_id, started.detached, started.deadline_at) == (parent.id, True, None)
    assert monitor.history(parent.id, "loop") == ["working"]


def test_a_loop_after_a_handoff_is_put_down_to_the_agent_at_work(monitor, sent):
    run = monitor.client.run("triage")
    for agent in ("triage", "billing", "billing"):
        run.handoff(agent)
    for _ in range(4):
        run.call("lookup", {"id": 1}).finish("No such invoice here.")
    run.stop()
    run.handoff("late")
    assert [alarm.agent for alarm in monitor.alarms()] == ["billing", "billing"]
    assert [started.agent for started in sent(RunStarted)] == ["triage", "billing"]


def test_resuming_ends_a_pause_that_took_no_lease(monitor):
    run = monitor.client.run()
    run.stop("approval")
    run.resume()
    assert monitor.history(run.id, "stop") == ["waiting_unrouted", "running"]


def test_a_model_call_is_priced_and_its_words_stay_here(monitor, sent):
    run = monitor.client.run()
    usage = {"input_tokens": 10_000, "output_tokens": 1000}
    run.model_call("claude-sonnet-4-5", **usage, reply="a private answer")
    run.model_call("claude-sonnet-4-5", **usage, cached_tokens=8000, provider="some-gateway")
    run.model_call("claude-sonnet-4-5", **usage, cost_usd=0)
    run.model_call("home-made", **usage)
    run.model_call("claude-sonnet-4-5", **usage, cached_tokens=20_000)
    run.model_call("claude-sonnet-4-5", error=TimeoutError("a private cause"))
    calls = sent(ModelCall)
    assert [call.cost_usd for call in calls] == pytest.approx([0.045, 0.0234, 0, None, None, None])
    assert (bool(calls[0].reply), calls[1].reply, calls[-1].error_class) == (True, None, "TimeoutError")
    assert b"private" not in monitor.wire


def test_input_is_sent_as_a_signature(monitor, sent):
    run = monitor.client.run()
    run.user_input()
    run.user_input("carry on")
    run.user_input("carry on", automatic=True)
    run.user_input("[runvitals] a guard's note")
    bare, typed, automatic, note = sent(UserInput)
    assert bare.signature is None
    assert typed.signature == automatic.signature != note.signature
    assert [each.automatic for each in (bare, typed, automatic, note)] == [None, None, True, True]
    assert b"carry" not in monitor.wire
