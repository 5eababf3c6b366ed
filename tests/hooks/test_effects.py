"""Holds, orders and prompts that nobody answers, in each program's hooks."""

import json
import time

import pytest

from runvitals.streams.importing.hooks.handling import handle
from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.streams.importing.hooks.storage import EventSpool, file_name
from tests.hooks.hooked import batch
from tests.support.local_http import Ingest

every_program = pytest.mark.parametrize("program", PROGRAMS)
TIMED_OUT = "Error: the request timed out"


def hook_for(program, moment):
    name = next(name for name, each in PROGRAMS[program].moments.items() if each == moment)
    return {"session_id": "s", "hook_event_name": name}


def attempt(hook, number, tool, result):
    """Makes the call as the program would. Returns the hook's reason, if that refused it."""
    program = hook.arguments[0]
    call = {"tool_name": tool, "tool_input": {"order": 1}, "timestamp": number}
    call |= {} if program == "gemini" else {"tool_use_id": str(number)}
    [answer] = hook.feed(hook_for(program, "call_begins") | call) or [{}]
    why = answer.get("reason") or answer.get("hookSpecificOutput", {}).get("permissionDecisionReason")
    assert "continue" not in answer
    if program == "claude-code":
        hook.feed(hook_for(program, "call_fails") | call) if result == TIMED_OUT and not why else None
        hook.feed(batch(0, tool_calls=[call | {"tool_response": why or result}]))
    elif not why:
        hook.feed(hook_for(program, "calls_end") | call | {"tool_response": result})
    return why


@every_program
def test_an_unsafe_retry_is_held_until_a_look(hooked, program):
    hook = hooked(program, "--hold")
    steps = [
        ("refund", TIMED_OUT),
        ("refund", "Paid."),
        ("list_refunds", "None so far."),
        ("refund", "Paid."),
    ]

    refusals = [attempt(hook, number, *step) for number, step in enumerate(steps)]

    assert [bool(why) for why in refusals] == [False, True, False, False]
    assert "may already have happened" in refusals[1]
    assert [action.error_class == "ToolBlocked" for action in hook.history.of("action")] == [0, 1, 0, 0]
    assert ([act.action for act in hook.history.of("guard_acted")], hook.history.alarms) == (["hold"], [])


@every_program
@pytest.mark.parametrize("flags", [["--nudge"], ["--hold", "--shadow"]])
def test_without_a_hold_the_retry_runs_and_is_an_alarm(hooked, program, flags):
    hook = hooked(program, *flags)

    assert [attempt(hook, 1, "refund", TIMED_OUT), attempt(hook, 2, "refund", "Paid.")] == [None, None]
    assert hook.history.alarms == ["unsafe_retry"]
    assert len(hook.history.of("guard_acted")) == ("--hold" in flags)


def test_a_policy_too_large_for_the_state_holds_in_every_hook(hooked, tmp_path, monkeypatch):
    others = "".join(f"[tool.{file_name(str(number))}]\nloop = false\n" for number in range(200))
    (tmp_path / "policy.toml").write_text(f'{others}[tool.wire]\naccess = "add"\n[tool.poll]\nloop = false\n')
    hook = hooked("claude-code", "--hold", "--nudge", "--policy", tmp_path / "policy.toml")

    def in_a_new_process(*arguments):
        monkeypatch.setattr("runvitals.tables.policy._EVER_IN_FORCE", {})
        return handle(*arguments)

    monkeypatch.setattr("tests.hooks.hooked.handle", in_a_new_process)
    steps = [*[("poll", "The job is busy.")] * 6, ("wire", "Sent as w_1."), ("wire", "Sent as w_2.")]

    assert [bool(attempt(hook, number, *step)) for number, step in enumerate(steps)] == [False] * 7 + [True]
    assert hook.history.of("guard_acted")[0].action == "hold"
    assert next(hook.folder.rglob("state")).stat().st_size < len(others) / 2


@pytest.mark.parametrize(("minutes", "alarms"), [(14, []), (16, ["waiting_unrouted"])])
def test_a_prompt_that_nobody_answers_is_an_alarm(hooked, minutes, alarms):
    hook = hooked("claude-code")

    hook.feed(batch(1), hook_for("claude-code", "asks_person"))

    assert hook.history.after_silence(60 * minutes).alarms == alarms


def test_a_call_that_was_never_allowed_is_in_no_doubt(hooked):
    hook, call = hooked("gemini"), {"tool_name": "refund", "tool_input": {"order": 1}}
    asking = hook_for("gemini", "notice") | {"notification_type": "ToolPermission"}

    hook.feed(hook_for("gemini", "call_begins") | call, asking, hook_for("gemini", "turn_ends"))

    assert ([one.error_class for one in hook.history.of("action")], hook.history.alarms) == (
        ["ToolDenied"],
        [],
    )


@pytest.mark.parametrize("flags", [["--remote"], ["--nudge"]])
@pytest.mark.parametrize("action", ["stop", "note"])
def test_an_order_is_obeyed_once_and_only_if_that_was_allowed(hooked, flags, action):
    order = {
        "type": "order",
        "run_id": "s",
        "ts": time.time(),
        "order_id": "o",
        "action": action,
        "by": "Ada",
    }
    receipt = json.dumps({"accepted": 1, "orders": [order | {"note": "Use the cache."}]}).encode()
    with Ingest() as server:
        server.refusal = lambda request: (200, receipt)
        hook, answers = hooked("claude-code", "--url", server.url, *flags), []
        for number in range(3):
            answers += hook.feed(batch(number, f"cat {number}", f"text {number}", prompt_id=str(number)))
            EventSpool(server.url).send()

    is_allowed = flags == ["--remote"]
    assert bool(hook.history.of("run_started")[0].remote) == is_allowed
    assert [act.order_id for act in hook.history.of("guard_acted")] == ["o"] * is_allowed
    told = [
        "Use the cache." in answer.get("systemMessage", "") or "stopReason" in answer for answer in answers
    ]
    assert told == [True] * is_allowed
