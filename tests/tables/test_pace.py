"""Waits and backoff that nobody declared."""

import pytest

from tests.support.timeline import Timeline, fresh


def by_gap(run, **fields):
    run.at(run.now + 20).calls("a", result="same", **fields)


def by_slow_call(run, **fields):
    run.model_call()
    run.action_started(call_id="c", tool="tool_a")
    run.at(run.now + 20).calls("a", result="same", call_id="c", **fields)


def by_slow_model(run, **fields):
    run.at(run.now + 20).model_call()
    run.calls("a", result="same", **fields)


def by_sleep(run, **fields):
    run.calls([fresh(run.state and run.state.task.steps)], result="same", slept_s=2, **fields)


def by_sleeping_tool(run, **fields):
    run.calls("s", result="slept", acknowledged=True, slept_s=2)
    run.calls("a", result="same", **fields)


def by_varied_calls(run, **fields):
    run.at(run.now + 20).calls([fresh(run.state and run.state.task.steps)], result="same", **fields)


@pytest.mark.parametrize(
    ("repeat", "of_a_success", "of_a_failure"),
    [
        (by_gap, "waiting", "stuck_loop"),
        (by_slow_call, "waiting", "stuck_loop"),
        (by_sleep, "waiting", "waiting"),
        (by_sleeping_tool, "waiting", "waiting"),
        (by_slow_model, "stuck_loop", "stuck_loop"),
        (by_varied_calls, "stuck_loop", "stuck_loop"),
    ],
)
def test_which_pauses_make_a_repeat_a_wait(repeat, of_a_success, of_a_failure):
    for error_class, verdict in ((None, of_a_success), ("busy", of_a_failure)):
        run = Timeline()
        for _ in range(12):
            repeat(run, error_class=error_class)
        assert run.history("loop") == ["working", verdict]


def test_one_pause_excuses_one_repeat():
    run = Timeline()
    by_gap(run), by_gap(run)
    run.calls("aaa", result="same")
    assert run.history("loop") == ["working", "waiting", "working", "stuck_loop"]


def test_a_wait_is_no_evidence_and_so_ends_in_a_stall():
    run = Timeline()
    for _ in range(100):
        by_gap(run)
    assert (run.history("loop"), run.dated("deadline")) == (["working", "waiting"], ("stalled", 620))


def test_with_no_clock_repeats_count_again_after_stall_s_of_sleep():
    run = Timeline()
    run.calls("a" * 11, result="same", slept_s=60, clockless=True)
    assert run.verdict("loop") == "waiting"
    run.calls("aaa", result="same", slept_s=60, clockless=True)
    assert run.verdict("loop") == "stuck_loop"


@pytest.mark.parametrize(
    ("rate", "failures", "history"),
    [
        (1.5, 8, ["working", "retrying"]),
        (1.5, 10, ["working", "retrying", "working", "stuck_loop"]),
        (1.4, 4, ["working", "stuck_loop"]),
    ],
)
def test_failures_whose_gaps_grow_are_retries_for_eight_attempts(rate, failures, history):
    run = Timeline()
    for number in range(failures):
        run.at(run.now + rate**number).calls("a", error_class="busy")
    assert run.history("loop") == history
