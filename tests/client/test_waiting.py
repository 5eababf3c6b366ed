"""Leases, approvals and child runs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import runvitals
from runvitals.events import Lease, RunStarted

HOUR = 3600


def begun(monitor, **options):
    """A run that has shown evidence, and so can stall."""
    run = monitor.client.run("parent", **options)
    run.progress("planned")
    return run


def test_a_lease_explains_a_long_wait_and_its_polling(monitor):
    run = begun(monitor)
    with run.waiting("render-farm", timeout_s=2 * HOUR):
        for _ in range(12):
            run.call("poll", {"job": 7}).finish("still queued")
            monitor.advance(300)
    run.call("poll", {"job": 7}).finish("It is rendered.")
    assert monitor.history(run.id, "loop") == ["working", "waiting", "working"]
    assert monitor.alarms() == []


def test_a_lease_lapses_unless_it_is_renewed(monitor):
    run = begun(monitor)
    lease = run.waiting("render-farm", timeout_s=100)
    monitor.advance(80)
    lease.renew(100)
    monitor.advance(80)
    assert monitor.verdict(run.id, "loop") == "waiting"
    monitor.advance(80)
    assert monitor.verdict(run.id, "loop") == "working"


def test_an_approval_that_nobody_could_answer_is_unrouted(monitor):
    run = begun(monitor)
    run.approval("finance", timeout_s=HOUR)
    assert monitor.verdict(run.id, "stop") == "waiting_unrouted"


def test_a_paused_run_is_resumed_by_another_process(monitor):
    with begun(monitor, run_id="refund") as run:
        lease = run.approval("finance", timeout_s=5 * HOUR, resume_token="thread-1")
        run.stop("approval")
    monitor.advance(4 * HOUR, heartbeats=False)
    with monitor.client.run("parent", run_id="refund") as resumed:
        resumed.release(lease.id)
    assert monitor.history("refund", "stop") == ["waiting", "running", "finished"]
    assert monitor.alarms() == []


def test_a_paused_run_is_resumed_in_place(monitor):
    with begun(monitor) as run:
        run.approval("finance", timeout_s=HOUR, resume_token="thread-1")
        run.stop("approval")
        assert run.paused
        run.resume()
        monitor.advance(1000)
    assert monitor.history(run.id, "stop") == ["waiting", "running", "finished"]
    assert "unreachable" not in monitor.history(run.id, "loop")


def test_a_paused_run_can_be_given_up(monitor):
    run = begun(monitor)
    run.stop("approval")
    run.stop("aborted")
    assert monitor.verdict(run.id, "stop") == "bounded_stop"


def test_a_parent_waits_hours_for_more_children_than_a_run_can_hold_leases(monitor):
    parent = begun(monitor)
    children = [parent.child("helper") for _ in range(300)]
    for child in children[1:]:
        child.stop()
    monitor.advance(5 * HOUR)
    children[0].stop()
    assert monitor.history(parent.id, "loop") == ["working", "waiting", "working"]
    assert monitor.alarms(parent.id) == []


def test_children_one_after_another_do_not_use_up_the_renewals(monitor):
    with begun(monitor) as parent:
        for _ in range(8):
            with monitor.client.run("helper"):
                monitor.advance(700)
    assert monitor.alarms(parent.id) == []


def test_a_parent_can_stall_again_once_its_children_are_done(monitor):
    parent = begun(monitor)
    parent.child().stop()
    monitor.advance(700)
    assert [(alarm.run_id, alarm.to) for alarm in monitor.alarms()] == [(parent.id, "stalled")]


def test_a_parent_that_dies_while_it_waits_is_noticed(monitor):
    parent = begun(monitor)
    child = parent.child()
    monitor.advance(1000, heartbeats=False)
    assert [monitor.verdict(run.id, "loop") for run in (parent, child)] == ["unreachable"] * 2


def test_a_parent_that_delegates_the_same_task_again_and_again_is_a_loop(monitor):
    @runvitals.tool
    def delegate(task):
        with monitor.client.run("helper"):
            return "I could not find it."

    with monitor.client.run() as parent:
        for _ in range(4):
            delegate("find the invoice")
        assert monitor.verdict(parent.id, "loop") == "stuck_loop"


async def test_children_in_tasks_and_threads_name_their_parent(monitor, sent):
    async def in_task():
        async with monitor.client.run("helper"):
            await asyncio.sleep(0)

    async with monitor.client.run() as parent:
        await asyncio.gather(*(in_task() for _ in range(20)))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: parent.child().stop(), range(200)))
        assert monitor.verdict(parent.id, "loop") == "working"
    assert [started.parent_run_id for started in sent(RunStarted)] == [None] + [parent.id] * 220


def test_a_run_with_another_parent_is_not_waited_for(monitor, sent):
    with monitor.client.run(timeout_s=5):
        monitor.client.run(parent_run_id="elsewhere")
    assert (sent(RunStarted)[1].parent_run_id, sent(RunStarted)[1].deadline_at) == ("elsewhere", None)
    assert sent(Lease) == []
