"""Files that the real coding agents wrote. Their mock model used 1,000 tokens and wrote 20 in each answer."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from runvitals.digests import Digester
from runvitals.events import Action, ActionStarted, ModelCall, RunStarted, RunStopped, UserInput
from runvitals.streams.importing.formats import read_items
from runvitals.streams.importing.importer import Origin
from tests.support.transcripts import RECORDED, Imported, json_lines

# Tool calls, model calls, stops and alarms.
SCENES = {
    "claude-code/exit-and-resume": (4, 6, ["natural", "aborted", "natural"], ["bounded_stop"]),
    "claude-code/background": (5, 7, ["natural", "natural"], []),
    "claude-code/stop-hook": (4, 5, ["natural"], []),
    "claude-code/max-turns": (2, 2, ["step_cap"], ["bounded_stop"]),
    "claude-code/halted-child": (8, 9, ["stop_condition", "natural"], ["stuck_loop", "bounded_stop"]),
    "claude-code/stream-json": (4, 4, ["natural"], []),
    "codex/looping": (8, 9, ["natural"], ["stuck_loop", "undelivered"]),
    "codex/stop-hook": (4, 5, ["natural"], []),
    "gemini-cli/healthy": (4, 4, ["natural"], []),
    "gemini-cli/halted": (7, 7, ["stop_condition"], ["stuck_loop", "bounded_stop"]),
    "gemini-cli/sub-agent": (3, 4, ["done_tool", "natural"], []),
}


def lines_of(scene):
    [path] = (RECORDED / scene).glob("*.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("scene", SCENES)
def test_calls_tokens_and_stops(scene):
    Path("later.json").write_text('{"type": "run_stopped", "run_id": "x", "ts": "2030-01-01T00:00:00Z"}')
    imported = Imported(RECORDED / scene)
    actions, answers, stops, alarms = SCENES[scene]
    calls = imported.of_type(ModelCall)
    assert (imported.problems, len(imported.actions), imported.alarms()) == ([], actions, alarms)
    assert [stop.cause for stop in imported.of_type(RunStopped)] == stops
    assert [(call.input_tokens, call.cached_tokens) for call in calls] == [(1000, 900)] * answers
    assert sum(call.output_tokens for call in calls) == 20 * answers
    assert "unreachable" not in Imported(RECORDED / scene, "later.json").alarms()


@pytest.mark.parametrize("scene", ["claude-code/stop-hook", "codex/stop-hook", "gemini-cli/healthy"])
def test_the_failed_command_of_a_parallel_pair_is_told_apart(scene):
    actions = Imported(RECORDED / scene).actions
    assert [action.batch for action in actions] == [1, 2, 2, 3]
    assert [action.batch for action in actions if action.error_class] == [2]


@pytest.mark.parametrize("scene", ["claude-code/stop-hook", "codex/stop-hook", "claude-code/background"])
def test_a_hook_or_a_notification_is_not_a_person(scene):
    said = Imported(RECORDED / scene).of_type(UserInput)[-2:]
    assert [one.automatic for one in said] == [None, True]
    assert said[0].signature == Digester().user_input("Do the task.")


@pytest.mark.parametrize("scene", ["claude-code/error", "codex/error"])
def test_an_api_error_is_a_failed_model_call(scene):
    imported = Imported(RECORDED / scene)
    [call] = imported.of_type(ModelCall)
    assert (bool(call.error_class), call.reply, imported.alarms()) == (True, None, ["failed"])
    assert call.model != "<synthetic>"


@pytest.mark.parametrize(
    ("scene", "detached"),
    [("claude-code/background", True), ("claude-code/halted-child", None), ("gemini-cli/sub-agent", None)],
)
def test_a_sub_agent_is_in_its_sessions_chain_and_hears_no_person(scene, detached):
    imported = Imported(RECORDED / scene)
    child, parent = imported.of_type(RunStarted)
    assert (child.parent_run_id, child.chain_id, parent.chain_id) == (parent.run_id,) * 3
    assert (child.detached, imported.of_type(UserInput)[0].automatic) == (detached, True)


def test_calls_that_never_ran_are_marked_so():
    assert Imported(RECORDED / "claude-code/exit-and-resume").actions[2].error_class == "ToolDenied"
    *ran, blocked = Imported(RECORDED / "gemini-cli/halted").actions
    assert (blocked.error_class, blocked.result) == ("ToolBlocked", None)
    assert len({action.result for action in ran}) == 1, "the guard's note is no part of a result"


def test_resuming_a_day_after_exit_is_no_silence(read):
    lines = lines_of("claude-code/exit-and-resume")
    resumed = next(place for place, line in enumerate(lines) if "Do more." in json.dumps(line))
    for line in lines[resumed:]:
        if "timestamp" in line:
            line["timestamp"] = (datetime.fromisoformat(line["timestamp"]) + timedelta(days=1)).isoformat()
    assert read(lines).alarms() == ["bounded_stop"]


def test_a_programs_whole_folder_gives_its_sessions_and_nothing_else():
    shutil.copytree(RECORDED / "claude-code/background", ".claude/projects/work")
    shutil.copytree(RECORDED / "gemini-cli/healthy", ".gemini/tmp/work/chats")
    shutil.copytree(RECORDED / "codex/looping", ".codex/sessions")
    expected = Imported(".claude", ".gemini", ".codex").events
    [session] = Path(".claude/projects/work").glob("*/")
    others = ["tool-results/saved.json", "workflows/w.json", "subagents/workflows/w/journal.jsonl"]
    others = [*(session / name for name in others), session.parent / "sessions-index.json"]
    for path in map(
        Path, [*others, ".claude/settings.json", ".codex/auth.json", ".gemini/tmp/work/logs.json"]
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"role": "user", "content": "Not history."}')
    Path(".claude/projects/work/unused.jsonl").write_text('{"type": "mode", "sessionId": "unused"}')
    imported = Imported(".claude", ".gemini", ".codex")
    assert (imported.problems, imported.events, len(imported.run_ids)) == ([], expected, 4)


def test_codex_writes_a_count_again_and_it_counts_once(read):
    lines = lines_of("codex/looping")
    doubled = [one for line in lines for one in [line] * (1 + (line["payload"].get("type") == "token_count"))]
    assert read(doubled).items == read(lines).items


def test_older_codex_nests_its_exit_codes(read):
    lines = lines_of("codex/looping")
    for code, line in enumerate(one for one in lines if "output" in one["payload"]):
        line["payload"]["output"] = json.dumps({"output": "so so", "metadata": {"exit_code": code}})
    assert [bool(action.error_class) for action in read(lines).actions] == [False] + [True] * 7


def test_codex_scripts_are_steps_or_else_their_mcp_calls_and_a_fork_has_only_its_own():
    imported = Imported(RECORDED / "codex/scripts")
    steps = [(action.run_id.count("/"), action.tool, action.unanswered) for action in imported.actions]
    assert steps == [
        (0, "mcp__shop__refund_order", True),
        (0, "mcp__shop__list_refunds", None),
        (0, "mcp__shop__refund_order", None),
        *((0, tool, None) for tool in ("sleep", "spawn_agent", "wait_agent")),
        (1, "exec", None),
    ]
    assert (imported.problems, imported.alarms()) == ([], [])
    assert [stop.cause for stop in imported.of_type(RunStopped)] == ["natural"] * 2


def test_gemini_clis_older_sessions_are_one_object(read):
    header, *lines = lines_of("gemini-cli/healthy")
    messages = list({line["id"]: line for line in lines if "id" in line}.values())
    whole = read(json.dumps({"sessionId": header["sessionId"]} | {"messages": messages}, indent=2))
    as_a_log = read(json_lines([header, *lines]))
    assert [replace(one, id=None) for one in whole.events] == [
        replace(one, id=None) for one in as_a_log.events
    ]
    assert len(whole.actions) == 4


@pytest.mark.parametrize("scene", ["claude-code/exit-and-resume", "codex/looping", "gemini-cli/healthy"])
def test_a_live_file_gives_each_event_without_waiting_for_the_next_line(scene):
    events, before_the_end = [], []

    def entries():
        for number, line in enumerate(lines_of(scene), 1):
            yield line, number, 0, 0
            before_the_end.append([type(event) for event in events])

    for item in read_items(entries(), Origin("file", "file", Digester(), live=True), None):
        events.append(item.event)
    kinds = before_the_end[-1]
    assert (kinds.count(Action), kinds.count(ModelCall), kinds[-1]) == (*SCENES[scene][:2], RunStopped)
    assert any(ActionStarted in sent and Action not in sent for sent in before_the_end)


def test_a_prompt_that_gemini_cli_took_back_is_a_run_that_was_cut_short(read):
    lines = lines_of("gemini-cli/error")
    assert read(lines).alarms() == ["bounded_stop"]
    explained = {"id": "e", "type": "error", "content": "[API Error: Bad request.]"}
    assert read([*lines, explained]).alarms() == ["failed"]
