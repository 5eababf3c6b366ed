import pytest

from runvitals.events import ModelCall, RunStarted, RunStopped
from tests.support.transcripts import LOOP, START, atif, stamp

STEPS = [("read", {"page": page}, f"page {page} of the text") for page in range(2)]


def timed(steps, start=0):
    return [step | {"timestamp": stamp(start + number)} for number, step in enumerate(steps)]


def test_without_times_it_has_no_clock_and_no_stop(read):
    imported = read([atif(STEPS)])
    assert {event.ts for event in imported.events} == {0}
    assert (imported.events[0].agent, imported.of_type(RunStopped)) == ("coder", [])


def test_with_times_neither_its_end_nor_a_persons_absence_is_silence(read):
    turn = atif(STEPS)["steps"]
    steps = timed([*turn, {"source": "agent", "message": "Done."}]) + timed(turn, start=7200)
    imported = read(
        [atif([]) | {"steps": steps}, {"type": "heartbeat", "run_id": "later", "ts": START + 9999}]
    )
    assert [stop.cause for stop in imported.of_type(RunStopped)] == ["natural", None]
    assert imported.alarms() == []


@pytest.mark.parametrize(
    "spelling", ["2026-03-01T09:00:00", "2026-03-01 10:00:00+01:00", START, START * 1000]
)
def test_the_first_time_in_any_spelling_dates_the_steps_before_it(read, spelling):
    trajectory = atif(STEPS)
    trajectory["steps"][2]["timestamp"] = spelling
    assert {event.ts for event in read([trajectory]).events} == {START}


def test_extra_gives_error_flags_and_the_stop_and_metrics_give_tokens(read):
    trajectory = atif(STEPS)
    _, first, second = trajectory["steps"]
    first["observation"]["results"][0]["extra"] = {"tool_result_is_error": True}
    second["extra"] = {"is_error": True, "stop_reason": "max_tokens"}
    second["metrics"] = {"prompt_tokens": 30, "completion_tokens": 4, "cached_tokens": 20}
    imported = read([trajectory])
    assert [bool(action.error_class) for action in imported.actions] == [True, True]
    last = imported.of_type(ModelCall)[-1]
    assert (last.input_tokens, last.cached_tokens, last.output_tokens) == (30, 20, 4)
    assert imported.events[-1].cause == "token_cap"


def test_one_result_with_no_call_id_answers_all_the_steps_calls(read):
    trajectory = atif(STEPS)
    step, other = trajectory["steps"][1], trajectory["steps"].pop()
    step["tool_calls"] += other["tool_calls"]
    del step["observation"]["results"][0]["source_call_id"]
    first, second = read([trajectory]).actions
    assert first.result == second.result is not None


def test_copied_context_is_not_done_again(read):
    trajectory = atif(LOOP)
    for step in trajectory["steps"][:4]:
        step["is_copied_context"] = True
    assert len(read([trajectory]).actions) == 2


def test_sub_agents_are_child_runs(read):
    trajectory = atif(STEPS) | {"subagent_trajectories": [atif(LOOP) | {"trajectory_id": "t2"}]}
    trajectory["steps"][2]["extra"] = {"agent_id": "a7"}
    starts = read([trajectory]).of_type(RunStarted)
    assert {start.run_id: start.parent_run_id for start in starts} == {
        "s1": None,
        "s1/a7": "s1",
        "s1/t2": "s1",
    }


def test_a_bad_step_is_named_and_costs_no_other(read):
    trajectory = atif(STEPS) | {"subagent_trajectories": [{}]}
    del trajectory["steps"][1]["tool_calls"][0]["function_name"]
    imported = read([trajectory])
    assert imported.problems == [
        "in.json:1: steps[1].tool_calls[0].function_name: missing",
        "in.json:1: subagent_trajectories[0].steps: missing",
    ]
    assert len(imported.actions) == 1
