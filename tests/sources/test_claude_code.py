import pytest

from runvitals.events import ModelCall, RunStarted, RunStopped, UserInput
from tests.support.transcripts import LOOP, START, anthropic, claude_code, stamp, text_block

STEP = [("Read", {"file_path": "a.py"}, "print('a b')")]
ANSWER = {"role": "assistant", "content": [text_block("Done.")], "stop_reason": None}
DAY = 86_400


def saying(text):
    return {"role": "user", "content": text}


def causes(imported):
    return [stop.cause for stop in imported.of_type(RunStopped)]


def test_each_prompt_is_a_task_so_a_persons_absence_raises_nothing(read):
    turn = [*anthropic(STEP), ANSWER]
    imported = read(claude_code(turn) + claude_code(turn, start=DAY))
    assert [start.ts - START for start in imported.of_type(RunStarted)] == [0, DAY]
    assert [stop.ts - START for stop in imported.of_type(RunStopped)] == [3, DAY + 3]
    assert (imported.run_ids, imported.alarms()) == (["s1"], [])


def test_a_long_call_is_no_silence_but_a_long_gap_between_calls_is(read):
    messages = [*anthropic(STEP), ANSWER]
    assert read(claude_code(messages[:2]) + claude_code(messages[2:], start=3600)).alarms() == []
    assert "unreachable" in read(claude_code(messages[:3]) + claude_code(messages[3:], start=3600)).alarms()


def test_bookkeeping_and_local_commands_make_no_run(read):
    lines = [{"type": "summary", "summary": "Text"}, {"type": "progress", "sessionId": "s1"}, {"type": "new"}]
    assert read(lines + claude_code([saying("<command-name>/model</command-name>")])).events == []


def test_text_that_the_harness_adds_is_not_a_person_speaking(read):
    lines = claude_code(anthropic(LOOP))
    lines[5:5] = claude_code([saying("A reminder")], start=4, isMeta=True)
    imported = read(lines)
    assert [said.automatic for said in imported.of_type(UserInput)] == [None, True]
    assert imported.alarms() == ["stuck_loop"]


def test_the_lines_of_one_message_share_a_batch_and_count_their_tokens_once(read):
    prompt, *rest = anthropic(STEP * 2)
    for call, output_tokens in zip(rest[::2], (3, 20), strict=True):
        call |= {"id": "m1", "usage": {"cache_read_input_tokens": 100, "output_tokens": output_tokens}}
    imported = read(claude_code([prompt, *rest]))
    assert [(action.batch, action.tokens) for action in imported.actions] == [(1, None)] * 2
    assert [(call.input_tokens, call.output_tokens) for call in imported.of_type(ModelCall)] == [(100, 20)]


def test_a_repeated_line_counts_once(read):
    lines = [line | {"uuid": f"u{n}"} for n, line in enumerate(claude_code(anthropic(STEP)))]
    assert len(read(lines * 5).actions) == 1


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (claude_code([ANSWER | {"stop_reason": "max_tokens"}], 9), ["token_cap"]),
        (claude_code([ANSWER], 9, isApiErrorMessage=True), ["model_error"]),
        (claude_code([saying([text_block("[Request interrupted by user]")])], 9), ["aborted"]),
        (claude_code([ANSWER | {"content": [{"type": "thinking"}]}], 9), []),
        ([], []),
    ],
)
def test_how_a_turn_ends(read, last, expected):
    assert causes(read(claude_code(anthropic(STEP)) + last)) == expected


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({"subtype": "success"}, "natural"),
        ({"subtype": "success", "is_error": True}, "model_error"),
        ({"subtype": "error_max_turns", "is_error": True}, "step_cap"),
        ({"subtype": "error_during_execution", "terminal_reason": "aborted_tools"}, "aborted"),
    ],
)
def test_stream_output_has_no_clock_and_ends_with_its_result(read, result, cause):
    lines = [{"type": "system"}] + [{"type": one["role"], "message": one} for one in anthropic(STEP)[1:]]
    lines[-1]["timestamp"] = stamp(0)
    imported = read([line | {"session_id": "s9"} for line in [*lines, {"type": "result"} | result]])
    assert (imported.run_ids, causes(imported)) == (["s9"], [cause])
    assert {event.ts for event in imported.events} == {0}


def test_a_sub_agent_is_a_child_run(read):
    imported = read(claude_code(anthropic(STEP), isSidechain=True, agentId="a7"))
    assert [(start.run_id, start.parent_run_id) for start in imported.of_type(RunStarted)] == [
        ("s1/a7", "s1")
    ]


def test_older_sub_agents_are_told_apart_by_their_chains(read):
    lines = [
        line | {"uuid": f"{chain}{n}", "parentUuid": f"{chain}{n - 1}" if n else None}
        for n, line in enumerate(claude_code(anthropic(STEP), isSidechain=True))
        for chain in "ab"
    ]
    assert [action.run_id for action in read(lines).actions] == ["s1/a0", "s1/b0"]


def test_a_bad_line_names_its_field(read):
    lines = claude_code([*anthropic(STEP), ANSWER])
    lines[3]["timestamp"] = "teatime"
    imported = read([*lines, {"type": "user", "message": 4}, lines[0] | {"type": "usr"}])
    assert [problem.split(": ")[:2] for problem in imported.problems] == [
        ["in.json:4", "timestamp"],
        ["in.json:5", "message"],
        ["in.json:6", "type"],
    ]
    assert len(imported.actions) == 1


def test_the_programs_own_answer_on_resuming_begins_no_task(read):
    leaving = [saying("<command-name>/exit</command-name>"), saying("<local-command-stdout>Bye")]
    filler = ANSWER | {"model": "<synthetic>", "stop_reason": "stop_sequence"}
    turn = [*anthropic(STEP), ANSWER]
    resumed = claude_code([filler], start=DAY) + claude_code(turn, start=2 * DAY)
    imported = read(claude_code([*turn, *leaving]) + resumed)
    assert (causes(imported), len(imported.of_type(ModelCall)), imported.alarms()) == (["natural"] * 2, 4, [])


def test_leaving_in_mid_task_is_a_stop_and_no_silence(read):
    lines = claude_code([*anthropic(STEP), saying("<command-name>/exit</command-name>")])
    imported = read(lines + claude_code([*anthropic(STEP), ANSWER], start=DAY))
    assert (causes(imported), imported.alarms()) == (["aborted", "natural"], ["bounded_stop"])
