"""What transcripts show of effects, waits and endings, though nobody declared any."""

import pytest

from runvitals.events import RunStopped
from tests.support.transcripts import LOOP, anthropic, claude_code, openai, stamp

TIMED_OUT = ("refund_order", {"order": 1}, "Error: the request timed out")
PAID = ("refund_order", {"order": 1}, "Refund re_7 was made.")
DONE = {"role": "assistant", "content": "All done."}


@pytest.mark.parametrize("write", [openai, lambda steps: claude_code(anthropic(steps))])
def test_a_retry_after_a_timeout_is_unsafe(read, write):
    imported = read(write([TIMED_OUT, PAID]))
    assert [action.unanswered for action in imported.actions] == [True, None]
    assert "unsafe_retry" in imported.alarms()


def test_a_list_of_tools_may_declare_their_access(read):
    tools = [{"name": "refund_order", "annotations": {"idempotentHint": True}}]
    imported = read([{"tools": tools, "messages": openai([TIMED_OUT, PAID])}])
    assert ([action.access for action in imported.actions], imported.alarms()) == (["write"] * 2, [])


def test_a_call_that_was_interrupted_may_have_happened(read):
    interruption = {"role": "user", "content": "[Request interrupted by user]"}
    [action] = read(claude_code([*anthropic([PAID])[:-1], interruption])).actions
    assert action.unanswered


def test_a_sleep_is_reported(read):
    assert read(openai([("Bash", {"command": "sleep 30; make"}, "busy")])).actions[0].slept_s == 30


@pytest.mark.parametrize(
    ("answer", "error_class", "alarms"),
    [
        (
            "Claude requested permissions to write to a, but you haven't granted it yet.",
            "ToolBlocked",
            ["undelivered"],
        ),
        ("The user doesn't want to proceed with this tool use.", "ToolDenied", []),
    ],
)
@pytest.mark.parametrize("write", [claude_code, list])
def test_only_a_persons_refusal_excuses_work_left_undone(read, write, answer, error_class, alarms):
    imported = read(write([*anthropic([("Write", {"file_path": "a"}, answer)], is_error=True), DONE]))
    assert (imported.actions[0].error_class, imported.alarms()) == (error_class, alarms)


@pytest.mark.parametrize(("last", "stops"), [([DONE], ["natural"]), ([], []), ([DONE, openai([])[1]], [])])
def test_a_chat_that_ends_in_a_final_answer_has_stopped_by_itself(read, last, stops):
    assert [stop.cause for stop in read([openai(LOOP[:1]) + last]).of_type(RunStopped)] == stops


def test_cursor_keeps_content_under_message(read):
    lines = [{"role": one["role"], "message": {"content": one["content"]}} for one in anthropic(LOOP)]
    assert (read(lines).problems, read(lines).alarms()) == ([], ["stuck_loop"])


def test_a_codex_rollout_with_no_envelopes_is_read(read):
    lines = [{"id": "old", "timestamp": stamp(0), "instructions": None, "git": {}}]
    lines += [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]}]
    for number in map(str, range(5)):
        call = {
            "type": "function_call",
            "name": "shell",
            "arguments": '{"command": ["make"]}',
            "call_id": number,
        }
        output = '{"output": "no rule to make target", "metadata": {"exit_code": 2, "duration_seconds": 0.1}}'
        lines += [
            {"record_type": "state"},
            call,
            {"type": "function_call_output", "call_id": number, "output": output},
        ]
    imported = read(lines)
    assert (imported.problems, imported.run_ids, imported.alarms()) == ([], ["old"], ["stuck_loop"])
    assert all(action.error_class for action in imported.actions)


@pytest.mark.parametrize("output", ["aborted", "aborted by user after 2.1s"])
def test_a_call_that_codex_cut_off_is_unanswered(read, output):
    lines = [{"id": "old", "timestamp": stamp(0)}]
    for number, said in enumerate([output, "Refunded."]):
        call = {"type": "function_call", "name": "refund", "arguments": '{"id": 1}', "call_id": str(number)}
        lines += [call, {"type": "function_call_output", "call_id": str(number), "output": said}]
    assert read(lines).alarms() == ["unsafe_retry"]
