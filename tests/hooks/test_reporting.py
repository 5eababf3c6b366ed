"""Payloads that the real programs sent, and the runs that come of them."""

import json

import pytest

from runvitals.events import ModelCall
from runvitals.streams.importing.hooks import prices
from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.streams.importing.hooks.storage import file_name
from tests.hooks.hooked import GUARD, batch, recorded, until
from tests.support.paths import ROOT
from tests.support.transcripts import Imported

DAY = 86400


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_healthy_session_is_one_finished_run_and_gets_no_answer(hooked, program):
    hook = hooked(program, *GUARD)

    assert hook.feed(*recorded(f"{program}.healthy")) == []

    history = hook.history.after_silence(DAY)
    assert (history.alarms, history.stops) == ([], [("natural", None)])
    assert [action.batch for action in history.of("action")] == [1, 2, 2, 3]
    assert sum(action.error_class is not None for action in history.of("action")) == 1
    assert {action.call_id for action in history.of("action")} == {"1", "2", "3", "4"}


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_content_is_kept(hooked, program):
    hook = hooked(program, "--url", "http://127.0.0.1:8787")  # Only queued: `feed` starts no sender.

    for payload in recorded(f"{program}.healthy"):
        hook.feed(payload)
        kept = b"".join(path.read_bytes() for path in hook.folder.rglob("*") if path.is_file())
        assert not [word for word in (b"alpha", b"missing", b"the task", b"Done") if word in kept]
    assert b"run_stopped" in kept


@pytest.mark.parametrize("program", PROGRAMS)
def test_without_flags_a_loop_is_only_reported(hooked, program):
    hook = hooked(program)

    assert hook.feed(*recorded(f"{program}.stubborn")) == []
    assert hook.history.alarms == ["stuck_loop", "undelivered"]
    assert hook.history.of("guard_acted") == []


def test_a_subagent_is_a_child_and_its_parent_is_not_missed_meanwhile(hooked):
    hook = hooked("claude-code")

    hook.feed(*until("SubagentStop", recorded("claude-code.subagent")))

    parent, child = hook.history.of("run_started")
    assert parent.chain_id == child.chain_id == child.parent_run_id == parent.run_id
    assert (child.labels, child.detached) == ({"subagent": "general-purpose"}, None)
    assert [action.run_id for action in hook.history.of("action")] == [child.run_id] * 4
    assert hook.history.after_silence(DAY).alarms == []


def test_a_background_subagent_is_detached_and_its_news_is_no_person(hooked):
    hook = hooked("claude-code")

    hook.feed(*recorded("claude-code.background"))

    assert [start.run_id.count("/") for start in hook.history.of("run_started") if start.detached] == [1]
    assert [heard.automatic for heard in hook.history.of("user_input")] == [None, True]
    assert hook.history.stops == [("natural", None)] * 3


@pytest.mark.parametrize("ending", ["Interrupt", "SessionEnd"])
def test_a_subagent_ends_with_the_turn_that_waits_for_it(hooked, ending):
    hook, payloads = hooked("claude-code"), until("SubagentStart", recorded("claude-code.subagent"))

    hook.feed(*payloads, payloads[0] | {"hook_event_name": ending})

    assert [cause for cause, _ in hook.history.stops] == ["aborted", "aborted"]


@pytest.mark.parametrize("program", ["claude-code", "codex"])
def test_what_a_stop_hook_sets_going_is_automatic(hooked, program):
    hook = hooked(program)

    hook.feed(*recorded(f"{program}.stop-hook"))

    assert [heard.automatic for heard in hook.history.of("user_input")] == [None, True]
    assert hook.history.stops == [("natural", None)] * 2


def test_compaction_does_not_hide_a_loop(hooked):
    hook = hooked("claude-code")

    hook.feed(batch(1), batch(2), {"session_id": "s", "hook_event_name": "PostCompact"}, batch(3), batch(4))

    assert hook.history.alarms == ["stuck_loop"]


def test_a_permission_prompt_is_a_wait_however_many_came_before(hooked):
    hook = hooked("claude-code")
    asking = {"session_id": "s", "hook_event_name": "PermissionRequest"}

    for number in range(6):
        hook.feed(batch(number), asking)

    history = hook.history.after_silence(600)
    assert history.verdicts[-2:] == ["waiting", "waiting"]
    assert set(history.alarms) == {"stuck_loop"}  # Approving a call is no reason to repeat it.


def test_calls_that_never_ran_are_steps_and_a_refusal_is_named(hooked):
    hook = hooked("claude-code")

    hook.feed(*recorded("claude-code.refused"))

    refused, absent = hook.history.of("action")
    assert refused.error_class == "ToolBlocked"  # Nobody was there to ask.
    assert (absent.tool, absent.error_class) == ("(unknown tool)", "ToolBlocked")


def test_a_person_may_leave_at_any_prompt_of_an_interactive_session(hooked):
    hook = hooked("claude-code")

    for payload in recorded("claude-code.interactive"):
        hook.feed(payload)
        if payload["hook_event_name"] in ("PermissionRequest", "Stop", "Interrupt", "PostCompact"):
            assert "unreachable" not in hook.history.after_silence(DAY).verdicts, payload

    assert hook.history.stops == [("natural", None), ("aborted", "interrupted"), ("natural", None)]
    assert len({event.run_id for event in hook.history.events}) == 1


@pytest.mark.parametrize(
    ("program", "hook_name", "alarms"),
    [
        ("claude-code", "PostToolBatch", ["unreachable"]),
        ("codex", "PostToolUse", []),
        ("gemini", "AfterTool", []),
    ],
)
def test_silence_is_an_alarm_only_where_every_ending_fires_a_hook(hooked, program, hook_name, alarms):
    hook = hooked(program)

    hook.feed(*until(hook_name, recorded(f"{program}.healthy")))

    assert [alarm for alarm in hook.history.after_silence(DAY).alarms if alarm != "stalled"] == alarms


def test_a_hook_that_is_installed_twice_counts_each_call_once(hooked):
    reporter, guard = hooked("claude-code"), hooked("claude-code", "--nudge")

    answers = [reporter.feed(batch(number)) + guard.feed(batch(number)) for number in range(4)]

    assert [len(each) for each in answers] == [0, 0, 0, 1]
    assert len(guard.history.of("action")) == 4


def claude_line(number):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 100}
    return {
        "type": "assistant",
        "message": {"id": f"m{number}", "model": "m", "usage": usage | {"output_tokens": 20}},
    }


def codex_line(number):
    usage = {"input_tokens": 1000, "cached_input_tokens": 800, "output_tokens": 20}
    return {
        "type": "token_usage_record",
        "payload": {"response_id": f"m{number}", "model": "m", "usage": usage},
    }


def gemini_line(number):
    tokens = {"input": 1000, "cached": 800, "output": 15, "thoughts": 5}
    return {"type": "gemini", "id": f"m{number}", "model": "m", "tokens": tokens}


@pytest.mark.parametrize(
    ("program", "line"), [("claude-code", claude_line), ("codex", codex_line), ("gemini", gemini_line)]
)
def test_each_new_answer_in_the_transcript_is_counted_once(hooked, tmp_path, program, line):
    hook, transcript = hooked(program), tmp_path / "transcript.jsonl"
    earlier, first, last = (json.dumps(line(number)) + "\n" for number in range(3))
    growth = iter([earlier, first * 2, first + '{"type": "assistant", "usage": 1}\n' + last[:30], last[30:]])

    for payload in recorded(f"{program}.healthy"):
        with transcript.open("a") as file:
            file.write(next(growth, ""))
        hook.feed(payload | {"transcript_path": str(transcript)})

    *paid, final = hook.history.of("model_call")
    counts = [(call.model, call.input_tokens, call.cached_tokens, call.output_tokens) for call in paid]
    assert counts == [("m", 1000, 800, 20)] * 2
    assert final.reply


def test_an_answer_that_grows_after_a_hook_has_read_it_is_counted_whole(hooked, tmp_path):
    hook, transcript = hooked("claude-code"), tmp_path / "transcript.jsonl"
    line = json.dumps(claude_line(1)) + "\n"
    growth = iter(["", line, line.replace('"output_tokens": 20', '"output_tokens": 500')])

    for payload in recorded("claude-code.healthy"):
        with transcript.open("a") as file:
            file.write(next(growth, ""))
        hook.feed(payload | {"transcript_path": str(transcript)})

    calls = hook.history.of("model_call")
    assert sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls) == 1500


def claude_answer(model, inputs=1000, **usage):
    usage |= {"input_tokens": inputs, "output_tokens": 20, "cache_read_input_tokens": 800}
    message = {"id": "m", "model": model, "role": "assistant", "content": "So.", "usage": usage}
    return "claude-code", {"type": "assistant", "message": message}


FOR_AN_HOUR = {"cache_creation_input_tokens": 500, "cache_creation": {"ephemeral_1h_input_tokens": 300}}
WITH_TOOL_TOKENS = {"input": 900, "output": 80, "thoughts": 20, "tool": 400, "total": 1400}


@pytest.mark.parametrize(
    ("program", "line", "is_priced"),
    [
        (*claude_answer("claude-sonnet-4-5", **FOR_AN_HOUR), True),
        (*claude_answer("gemini-2.5-pro", inputs=200_000 - 800), True),
        (*claude_answer("gemini-2.5-pro", inputs=200_001 - 800), True),
        (*claude_answer("gpt-5", service_tier="priority"), True),
        (*claude_answer("qwen3:8b"), True),
        (*claude_answer("our own"), False),
        (
            "gemini",
            {"type": "gemini", "id": "m", "model": "gemini-2.5-flash", "tokens": WITH_TOOL_TOKENS},
            True,
        ),
    ],
)
def test_an_answer_has_the_same_figures_by_hook_and_by_import(hooked, tmp_path, program, line, is_priced):
    hook, transcript = hooked(program), tmp_path / "transcript.jsonl"
    first, second = (
        payload | {"transcript_path": str(transcript)} for payload in recorded(f"{program}.healthy")[:2]
    )

    hook.feed(first)
    transcript.write_text(json.dumps(line) + "\n")
    hook.feed(second)

    [by_hook], [by_import] = hook.history.of("model_call"), Imported(transcript).of_type(ModelCall)
    assert (by_hook.tokens, by_hook.cached_tokens) == (by_import.tokens, by_import.cached_tokens)
    assert by_hook.cost_usd == pytest.approx(by_import.cost_usd)
    assert (by_hook.cost_usd is not None) == is_priced


def test_an_answer_waits_for_a_later_hook_while_its_price_is_looked_up(hooked, tmp_path, monkeypatch):
    hook, transcript, look_ups = hooked("claude-code"), tmp_path / "transcript.jsonl", []
    monkeypatch.setattr(prices, "in_background", lambda work, wait_s: look_ups.append(work))
    hook.feed(batch(1, transcript_path=str(transcript)))
    transcript.write_text(json.dumps(claude_answer("claude-sonnet-4-5")[1]) + "\n")

    hook.feed(*(batch(number, transcript_path=str(transcript)) for number in (2, 3)))
    [look_up] = look_ups
    look_up()
    hook.feed(*(batch(number, transcript_path=str(transcript)) for number in (4, 5)))

    assert [call.cost_usd for call in hook.history.of("model_call")] == [0.00354]
    assert len(hook.history.of("action")) == 5


def test_a_session_goes_on_from_a_state_of_version_1(hooked):
    """Saved in a loop, after one nudge, with a failed call open, a prompt up and a subagent at work."""
    hook = hooked("claude-code", *GUARD)
    hook.now = 1_800_000_020
    folder = hook.folder / "sessions" / f"claude-code-{file_name('s')}"
    folder.mkdir(parents=True)
    (folder / "state").write_bytes((ROOT / "tests/hooks/recorded/state-v1.bin").read_bytes())

    answers = [len(hook.feed(batch(number))) for number in range(4, 7)]
    hook.feed({"session_id": "s", "hook_event_name": "SubagentStop", "agent_id": "a1"})

    assert [(action.call_id, bool(action.error_class)) for action in hook.history.of("action")][:2] == [
        ("5", True),
        (None, False),
    ]
    assert [lease.lease_id for lease in hook.history.of("lease_released")] == ["prompt-5"]
    assert [stop.run_id for stop in hook.history.of("run_stopped")] == ["s", "s/a1"]
    assert answers == [0, 1, 1]
