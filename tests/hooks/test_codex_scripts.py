"""Codex's default model writes scripts. Hooks fire only for the calls in them, and not always for those."""

import json

import pytest

from runvitals.times import format_time
from tests.hooks.hooked import GUARD
from tests.support.transcripts import Imported


class Codex:
    def __init__(self, hook, rollout):
        self.hook, self.rollout, self.calls, self.answers = hook, rollout, 0, []
        self.write("session_meta", id="s")
        self.fire("UserPromptSubmit", prompt="Go.")

    def write(self, kind, **payload):
        with self.rollout.open("a") as file:
            print(
                json.dumps({"timestamp": format_time(self.hook.now), "type": kind, "payload": payload}),
                file=file,
            )

    def fire(self, name, **fields):
        answers = self.hook.feed(
            {"session_id": "s", "hook_event_name": name, "transcript_path": str(self.rollout)} | fields
        )
        self.answers += answers
        return answers

    def script(self, source, nested, output, ending="completed", takes_s=1):
        """`nested` has the tool and any result of each call in it."""
        script_id = f"call_{self.calls}_{self.hook.now}"
        self.write("response_item", type="custom_tool_call", name="exec", input=source, call_id=script_id)
        for tool, result in nested:
            self.calls += 1
            call = {"tool_name": tool, "tool_input": {"order": 1}, "tool_use_id": f"exec-{self.calls}"}
            if "deny" in str(self.fire("PreToolUse", **call)):
                ending = "failed"
                break
            if tool.startswith("mcp__"):
                status = "failed" if "timed out" in result else "completed"
                item = {
                    "type": "McpToolCall",
                    "id": call["tool_use_id"],
                    "status": status,
                    "result": {"content": result},
                }
                self.write(
                    "event_msg", type="item_completed", item=item | {"server": "ci", "tool": "get_status"}
                )
            if result and "timed out" not in result:
                self.fire("PostToolUse", tool_response=result, **call)
        self.hook.now += takes_s
        pieces = [f"Script {ending}\nWall time {self.calls}.1 seconds\nOutput:\n", output]
        output = [{"type": "input_text", "text": piece} for piece in pieces]
        self.write("response_item", type="custom_tool_call_output", call_id=script_id, output=output)


@pytest.fixture
def codex(hooked, tmp_path):
    return Codex(hooked("codex", *GUARD, "--hold"), tmp_path / "rollout.jsonl")


def test_a_script_that_polls_is_one_step(codex):
    codex.script("await tools.exec_command()", [("Bash", "busy")] * 10, "It is up.")
    codex.fire("Stop")

    assert (codex.answers, codex.hook.history.alarms) == ([], [])
    assert [action.tool for action in codex.hook.history.of("action")] == ["exec"]


def test_nor_is_it_a_loop_if_it_polls_an_mcp_tool(codex):
    codex.script("await tools.mcp__ci__get_status()", [("mcp__ci__get_status", "busy")] * 10, "It is up.")
    codex.fire("Stop")

    assert (codex.answers, codex.hook.history.alarms) == ([], [])
    assert len(codex.hook.history.of("action")) == len(Imported(codex.rollout).actions) == 1


def test_patches_that_never_fit_are_nudged_and_stopped(codex):
    for _ in range(12):
        codex.script("await tools.apply_patch()", [("apply_patch", None)], "It does not fit.", "failed")

    assert [act.action for act in codex.hook.history.of("guard_acted")] == ["nudge", "nudge", "stop"]


@pytest.mark.parametrize("source", ["absent()", "await tools.mcp__shop__absent()"])
def test_scripts_that_fail_before_any_call_are_a_loop(codex, source):
    for _ in range(12):
        codex.script(source, [], "Script error:\nReferenceError: absent is not defined", "failed")
    codex.fire("Stop")

    assert (len(codex.hook.history.of("action")), codex.hook.history.alarms[0]) == (12, "stuck_loop")


def test_a_commands_timings_hide_no_loop(codex):
    for number in range(5):
        chunk = {"chunk_id": f"{number}af", "wall_time_seconds": number, "exit_code": 1, "output": "No rule."}
        codex.script("text(await tools.exec_command())", [("Bash", "No rule.")], json.dumps(chunk))

    assert codex.hook.history.alarms == ["stuck_loop"]


def test_slow_scripts_that_say_the_same_are_a_wait(codex):
    for _ in range(8):
        codex.script("await tools.write_stdin()", [], "The build goes on.", takes_s=30)
    codex.fire("PreToolUse", tool_name="Bash", tool_use_id="exec-last")

    assert (codex.answers, codex.hook.history.alarms) == ([], [])


def test_a_refund_in_a_script_is_held(codex):
    for result in ("The request timed out.", "Paid."):
        codex.script("await tools.mcp__shop__refund()", [("mcp__shop__refund", result)], result)

    assert [answer["hookSpecificOutput"]["permissionDecision"] for answer in codex.answers] == ["deny"]
