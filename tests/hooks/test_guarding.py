"""What each program is told when its model loops."""

import json

import pytest

from runvitals.streams.importing.hooks.programs import PROGRAMS
from tests.hooks.hooked import GUARD, batch, recorded
from tests.support.processes import eventually


def play_to_the_stop(hook, program):
    """The answers, and the payloads that a program which obeys would never have sent."""
    answers, payloads = [], recorded(f"{program}.stubborn")
    while len(answers) < 3:
        answers += hook.feed(payloads.pop(0))
    return answers, payloads


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_loop_is_nudged_twice_and_then_stopped(hooked, program):
    hook = hooked(program, *GUARD)

    (first, second, stop), _ = play_to_the_stop(hook, program)

    note = first["hookSpecificOutput"]
    assert PROGRAMS[program].moments[note["hookEventName"]] == "calls_end"
    assert "repeating" in note["additionalContext"]
    assert "missing" not in note["additionalContext"]
    assert second == first
    assert stop.get("continue") is (None if program == "codex" else False)
    assert len(hook.history.of("action")) == 7
    assert hook.history.stops == [("stop_condition", "guard:stuck_loop")]
    assert hook.history.recoveries == [("nudge", False), ("nudge", False), ("stop", None)]


def test_codex_is_refused_every_call_until_the_next_turn(hooked):
    hook = hooked("codex", *GUARD)
    _, later = play_to_the_stop(hook, "codex")
    attempts = [payload for payload in later if payload["hook_event_name"] == "PreToolUse"]

    refusals = hook.feed(*attempts[:3])

    assert [each["hookSpecificOutput"]["permissionDecision"] for each in refusals] == ["deny"] * 3
    assert hooked("codex").feed(attempts[3]) == []  # The permission was taken back.
    assert hook.feed(attempts[4] | {"turn_id": "the next"}) == []


def test_a_person_can_start_a_stopped_run_again(hooked):
    hook = hooked("gemini", *GUARD)
    _, later = play_to_the_stop(hook, "gemini")

    (refusal,) = hook.feed(later[0])
    answers = hook.feed(later[0] | {"hook_event_name": "BeforeAgent", "prompt": "Try again."}, *later[1:7])

    assert (refusal["decision"], refusal["continue"]) == ("deny", False)
    assert answers == []


def test_a_run_that_changes_course_has_recovered(hooked):
    hook = hooked("claude-code", *GUARD)

    answers = hook.feed(*map(batch, range(4)), *(batch(n, f"cat {n}", f"text {n}") for n in range(4, 12)))

    assert len(answers) == 1
    assert hook.history.recoveries == [("nudge", True)]


@pytest.mark.parametrize(
    ("flags", "acts", "answers"),
    [
        (["--nudge"], ["nudge", "nudge"], 2),
        (["--stop-after=5"], ["stop"], 1),
        ([*GUARD, "--shadow"], ["nudge", "nudge", "stop"], 0),
    ],
)
def test_each_flag_permits_only_its_own_act(hooked, flags, acts, answers):
    hook = hooked("claude-code", *flags)

    assert len(hook.feed(*map(batch, range(9)))) == answers
    assert [(act.action, bool(act.shadow)) for act in hook.history.of("guard_acted")] == [
        (act, not answers) for act in acts
    ]


def test_the_policy_says_what_is_a_loop(hooked, tmp_path):
    (tmp_path / "policy.toml").write_text("[tool.Bash]\r\nloop = false\r\n", encoding="utf-8-sig")

    hook = hooked("claude-code", *GUARD, "--policy", tmp_path / "policy.toml")

    assert hook.feed(*map(batch, range(9))) == []


def test_a_turn_over_its_budget_is_stopped(hooked, tmp_path):
    (tmp_path / "policy.toml").write_text("budget_tokens = 500")
    transcript = tmp_path / "transcript.jsonl"
    hook = hooked("claude-code", "--stop-over-budget", "--policy", tmp_path / "policy.toml")
    assert hook.feed(batch(1, transcript_path=str(transcript))) == []
    message = {"id": "m", "usage": {"input_tokens": 600, "output_tokens": 1}}
    transcript.write_text(json.dumps({"type": "assistant", "message": message}) + "\n")

    (stop,) = hook.feed(batch(2, transcript_path=str(transcript)))

    assert stop["continue"] is False
    assert hook.history.stops == [("stop_condition", "guard:over_budget")]


@pytest.mark.slow
def test_a_turn_over_its_budget_in_dollars_is_stopped(hooked, tmp_path):
    (tmp_path / "policy.toml").write_text("budget_usd = 0.25")
    transcript = tmp_path / "transcript.jsonl"
    hook = hooked("claude-code", "--stop-over-budget", "--policy", tmp_path / "policy.toml")

    def step(number, inputs):
        usage = {"input_tokens": inputs, "output_tokens": 1}
        message = {"id": f"m{number}", "model": "claude-sonnet-4-5", "usage": usage}
        with transcript.open("a") as file:
            print(json.dumps({"type": "assistant", "message": message}), file=file)
        return hook.run(batch(number, f"cat {number}", transcript_path=str(transcript)))[1]

    assert step(0, 1) == step(1, 1) == ""
    eventually(lambda: any(path.stat().st_size for path in hook.folder.glob("prices-1/*") if not path.suffix))
    assert json.loads(step(2, 100_000))["continue"] is False


def test_codex_calls_that_fail_with_no_hook_are_read_from_its_rollout(hooked, tmp_path):
    hook, rollout, answers = hooked("codex", "--nudge"), tmp_path / "rollout.jsonl", []
    call = recorded("codex.stubborn")[1] | {"tool_name": "apply_patch", "transcript_path": str(rollout)}

    for number in "12345":
        answers.append(hook.feed(call | {"tool_use_id": number}))
        output = {"type": "custom_tool_call_output", "call_id": number, "output": "it does not fit"}
        with rollout.open("a") as file:
            print(json.dumps({"type": "response_item", "payload": output}), file=file)

    assert [len(each) for each in answers] == [0, 0, 0, 0, 1]
    assert "permissionDecision" not in answers[4][0]["hookSpecificOutput"]


def test_a_stop_hook_that_sends_the_model_back_earns_it_no_fresh_chances(hooked):
    hook = hooked("claude-code", *GUARD)
    stop = {"session_id": "s", "hook_event_name": "Stop"}

    for number in range(7):
        hook.feed(batch(number), stop)

    assert [act.action for act in hook.history.of("guard_acted")] == ["nudge", "nudge", "stop"]
