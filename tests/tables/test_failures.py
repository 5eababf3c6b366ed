import pytest

from tests.support.timeline import Timeline, fresh


@pytest.fixture
def run():
    return Timeline()


def failure_named(change):
    return change.evidence.get("tool"), change.evidence.get("error_class")


@pytest.mark.parametrize("signatures", ["aaaa", "abcdefg"])
def test_a_loop_of_failures_says_that_the_tool_is_failing(run, signatures):
    for signature in signatures:
        run.action(tool="search", signature=signature, error_class="timeout")
    assert run.last("loop").reason.startswith("search is failing with timeout")
    assert failure_named(run.last("loop")) == ("search", "timeout")


def test_alarms_name_the_last_failure_and_other_records_do_not(run):
    run.calls("a", error_class="timeout")
    run.calls("b", result=fresh)
    run.at(1000).run_stopped(cause="step_cap")
    named = [change.to for change in run.changes if failure_named(change) == ("tool_a", "timeout")]
    assert named == ["unreachable", "bounded_stop"]


@pytest.mark.parametrize(("later", "named"), [("b" * 11, "tool_a"), ("b" * 12, None), ("a", None)])
def test_a_failure_is_named_until_it_is_old_or_the_tool_succeeds(run, later, named):
    run.calls("a", error_class="timeout")
    run.calls(later, result=fresh)
    run.run_stopped(cause="tool_error")
    assert run.last("stop").evidence.get("tool") == named


def test_a_failed_model_call_is_a_failure_of_a_tool_named_for_the_model(run):
    run.model_call(model="small", error_class="overloaded")
    run.run_stopped(cause="model_error")
    assert failure_named(run.last("stop")) == ("model:small", "overloaded")
