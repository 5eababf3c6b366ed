"""Answers that keep coming back, with writes or other steps between."""

import pytest

from tests.support.timeline import Timeline, fresh


@pytest.fixture
def run():
    return Timeline()


def write(run, times=1):
    for _ in range(times):
        run.calls([fresh(run.state and run.state.task.steps)], result="ok", acknowledged=True)


def read(run, times=1):
    run.calls("r" * times, result=fresh)


@pytest.mark.parametrize(
    ("answer", "times"), [({"error_class": "failed"}, 4), ({}, 5), ({"acknowledged": True}, 6)]
)
def test_the_same_answer_after_write_upon_write_is_stale(run, answer, times):
    for _ in range(times):
        assert run.verdict("loop") != "stuck_loop"
        write(run, 2)
        run.calls("t", result="same", **answer)
    alarm = run.last("loop")
    assert (alarm.to, alarm.severity) == ("stuck_loop", "warning")
    assert alarm.evidence.items() >= {"rule": "stale", "despite_writes": True}.items()


@pytest.mark.parametrize(("recover", "steps"), [(read, 2), (write, 8)])
def test_a_loop_that_held_despite_writes_is_not_cleared_by_a_few_more(run, recover, steps):
    for _ in range(10):
        write(run, 3)
        run.calls("t", result="same", error_class="failed")
    recover(run, steps - 1)
    assert run.history("loop") == ["working", "stuck_loop"]
    recover(run)
    assert run.verdict("loop") == "working"


@pytest.mark.parametrize("reads", [0, 1])
def test_a_new_result_after_a_new_write_is_no_repeat_for_its_error_class(run, reads):
    for _ in range(30):
        write(run)
        read(run, reads)
        run.calls("t", result=fresh, error_class="failed")
    assert run.history("loop") == ["working"]


def test_failures_that_recur_thinly_are_stale(run):
    for lap in range(4):
        assert run.verdict("loop") != "stuck_loop"
        run.calls("a", result="rejected", error_class="rejected")
        read(run)
        run.calls("b", result="broken", error_class="broken")
        read(run, lap % 2 + 1)
    alarm = run.records("loop")[1]
    assert (alarm.to, alarm.evidence["repeats"], alarm.evidence["window"]) == ("stuck_loop", 5, 14)


def test_looking_at_one_thing_between_new_reads_is_not(run):
    for _ in range(30):
        read(run)
        run.calls("s", result="same")
    assert run.history("loop") == ["working"]


def test_one_batch_that_fails_alike_is_one_try(run):
    run.calls("abcdefghijkl", result="refused", error_class="refused", batch=1)
    assert run.history("loop") == ["working"]


@pytest.mark.parametrize(("policy", "progress"), [("stale = false", "same"), ("", fresh)])
def test_the_policy_and_new_progress_each_rule_it_out(policy, progress):
    run = Timeline(policy)
    for number in range(20):
        write(run)
        run.calls("t", result="same")
        run.progress(progress=progress(number) if callable(progress) else progress)
    assert run.history("loop") == ["working"]


def test_different_searches_that_find_nothing_between_writes_are_work(run):
    for number in range(6):
        write(run)
        read(run)
        run.calls([f"search {number}"], result="nothing found")
    assert run.history("loop") == ["working"]
