import asyncio
import gc
from datetime import UTC, datetime, timedelta

import pytest

import runvitals
from runvitals.events import Heartbeat, RunStarted, RunStopped


@runvitals.tool
def raises(error):
    raise error


def throw(error):
    raise error


def wrapped():
    try:
        raises(OSError())
    except OSError as error:
        raise RuntimeError from error


def grouped():
    try:
        raises(OSError())
    except OSError as error:
        raise ExceptionGroup("tasks", [error]) from None


def survives_a_tool_error():
    with pytest.raises(ValueError):
        raises(ValueError())
    raise ValueError


def test_a_run_declares_itself(monitor):
    deadline = datetime.now(UTC) + timedelta(hours=1)
    options = {"task_class": "brief", "labels": {"team": "a"}, "max_steps": 9, "done_tool": "submit"}
    monitor.client.run(
        "writer", run_id="r1", deadline_at=deadline, estimate_s=timedelta(minutes=2), **options
    )
    (started,) = monitor.events
    assert started == RunStarted(
        run_id="r1",
        ts=started.ts,
        agent="writer",
        deadline_at=deadline.timestamp(),
        estimated_remaining_s=120,
        expects_outcome=False,
        chain_id="r1",
        **options,
    )


def test_a_run_with_no_outcome_check_finishes_quietly(monitor):
    with monitor.client.run() as run:
        assert runvitals.current_run() is run
    monitor.advance(600)
    assert runvitals.current_run() is None
    assert monitor.history(run.id, "stop") == ["finished"]


@pytest.mark.parametrize(
    ("work", "cause", "detail"),
    [
        (lambda: raises(KeyError()), "tool_error", "KeyError"),
        (lambda: raises(TimeoutError()), "tool_error", "TimeoutError"),
        (wrapped, "tool_error", "RuntimeError"),
        (grouped, "tool_error", "ExceptionGroup"),
        (survives_a_tool_error, "model_error", "ValueError"),
        (lambda: throw(TimeoutError()), "timeout", "TimeoutError"),
        (lambda: raises(KeyboardInterrupt()), "aborted", "KeyboardInterrupt"),
        (lambda: throw(asyncio.CancelledError()), "aborted", "CancelledError"),
        (lambda: throw(SystemExit(1)), "aborted", "SystemExit"),
    ],
)
def test_an_exception_gives_the_stop_cause_and_is_not_swallowed(monitor, sent, work, cause, detail):
    with pytest.raises(BaseException) as raised, monitor.client.run():
        work()
    assert type(raised.value).__name__ == detail
    assert [(stop.cause, stop.detail) for stop in sent(RunStopped)] == [(cause, detail)]


def test_the_first_stop_stands(monitor, sent):
    with monitor.client.run(max_steps=3) as run:
        run.stop("step_cap", steps=3, last_tools=("search",))
    assert [(stop.cause, stop.last_tools) for stop in sent(RunStopped)] == [("step_cap", ["search"])]
    assert monitor.verdict(run.id, "stop") == "bounded_stop"


def test_heartbeats_keep_a_quiet_run_reachable_but_not_from_stalling(monitor):
    run = monitor.client.run()
    run.progress({"rows": 1})
    monitor.advance(2000)
    assert [alarm.to for alarm in monitor.alarms()] == ["stalled"]
    run.progress({"rows": 2}, estimate_s=5)
    assert monitor.verdict(run.id, "deadline") != "stalled"


def test_a_run_that_its_owner_lost_falls_silent(monitor):
    run_id = monitor.client.run().id
    gc.collect()
    monitor.advance(1000)
    assert monitor.verdict(run_id, "loop") == "unreachable"


def test_stopped_paused_and_attached_runs_send_no_heartbeats(monitor, sent):
    stopped, paused, attached = monitor.client.run(), monitor.client.run(), monitor.client.attach("far")
    stopped.stop()
    paused.stop("approval")
    monitor.advance(100)
    assert sent(Heartbeat) == []
    assert [run.stopped for run in (stopped, paused, attached)] == [True, False, False]


def test_a_late_outcome_comes_through_an_attached_run(monitor):
    with monitor.client.run(run_id="r1", expects_outcome=True):
        pass
    monitor.advance(70)
    monitor.client.attach("r1").outcome(True, source="human", receipt="signed by Ana")
    assert monitor.history("r1", "stop") == ["verifying", "false_complete", "verified_complete"]


async def test_a_block_closed_from_another_task_disturbs_no_context(monitor):
    async def stream():
        async with monitor.client.run(run_id="streamed"):
            yield

    generator = stream()
    await asyncio.ensure_future(anext(generator))
    with monitor.client.run() as other:
        await generator.aclose()
        assert runvitals.current_run() is other
    assert monitor.verdict("streamed", "stop") == "bounded_stop"
