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


@pytest.mark.parametrize("answer", [{}, {"acknowledged": True}])
def test_a_check_that_passes_after_each_write_is_no_loop(run, answer):
    for _ in range(30):
        write(run, 2)
        run.calls("t", result="same", **answer)
    assert run.history("loop") == ["working"]


def test_the_same_failure_after_write_upon_write_is_stale(run):
    for _ in range(4):
        assert run.verdict("loop") != "stuck_loop"
        write(run, 2)
        run.calls("t", result="same", error_class="failed")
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


@pytest.mark.parametrize(("detailed", "verdict"), [(True, "working"), (None, "stuck_loop")])
def test_a_long_failure_with_a_new_result_is_no_repeat_of_its_class(run, detailed, verdict):
    run.calls("abcdefghij", result=fresh, error_class="make failed", detailed=detailed)
    assert run.verdict("loop") == verdict


@pytest.mark.parametrize(("writes", "verdict"), [(1, "working"), (0, "stuck_loop")])
def test_a_new_search_that_finds_nothing_is_no_repeat_after_a_write(run, writes, verdict):
    for number in range(20):
        write(run, writes)
        run.calls([f"search {number}", f"again {number}"], result="nothing", found_nothing=True)
    assert run.verdict("loop") == verdict


@pytest.mark.parametrize(("calls", "has_repeated_call"), [("abcdefg", False), ("abcdeag", True)])
def test_a_loop_of_varied_calls_says_whether_one_came_twice(run, calls, has_repeated_call):
    run.calls(calls, result="same")
    assert run.state.task.window.loop.has_repeated_call == has_repeated_call


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        (range(1, 9), "stuck_loop"),
        (range(-30, -22), "stuck_loop"),
        ([9] * 8, "stuck_loop"),
        (range(40, 48), "stuck_loop"),
        (range(2, 40, 2), "working"),
        ([3, 4, 9, 10, 11, 12, 17, 18, 25], "working"),
        ([1, 5, 9, 10, 11, 17, 25, 26], "working"),
    ],
)
def test_a_count_is_progress_unless_it_keeps_pace_with_the_run(run, counts, verdict):
    for count in counts:
        run.calls("a", result="page", count=count)
    assert run.verdict("loop") == verdict


def turn(run, number, **said):
    run.run_started()
    run.user_input(**said)
    run.model_call(reply=f"promise {number}")
    run.run_stopped(cause="natural")


@pytest.mark.parametrize(
    ("has_tools", "automatic", "work_every", "alarms"),
    [(True, True, 99, 1), (False, True, 99, 0), (True, False, 99, 0), (True, True, 5, 0)],
)
def test_automatic_turns_with_no_call_are_a_loop(run, has_tools, automatic, work_every, alarms):
    for number in range(14):
        if has_tools and number % work_every == 0:
            read(run)
        turn(run, number, automatic=automatic)
    told = [(one.severity, one.evidence["repeats"]) for one in run.records("loop") if one.to == "stuck_loop"]
    assert told == [("warning", 6)] * alarms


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


def test_an_empty_search_that_is_excused_is_still_remembered(run):
    write(run)
    run.calls("abcdefg", result="nothing", found_nothing=True)
    assert run.verdict("loop") == "stuck_loop"


def test_an_empty_search_amid_repeated_failures_is_not_excused(run):
    run.calls("s", result="nothing", found_nothing=True)
    write(run)
    run.calls("abcde", result="broken", error_class="failed")
    run.calls("tu", result="nothing", found_nothing=True)
    assert run.verdict("loop") == "stuck_loop"
