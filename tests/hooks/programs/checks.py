"""What the hook does to the real programs. Only `python -m tests.hooks.programs` runs these."""

import json
import re

import pytest

from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.hooks.history import History
from tests.hooks.hooked import GUARD
from tests.hooks.programs import scenes
from tests.hooks.programs.scenes import GIVES_UP_AT, play
from tests.support.server import Server

every_program = pytest.mark.parametrize("program", PROGRAMS)


def history(home):
    return History.read(home.folder / ".local/state")


def first_to_see_the_note(home):
    return next(asked.turn + 1 for asked in home.asked if GUARD_NOTE_PREFIX in asked.conversation)


def conversations(home):
    """Without what differs between any two runs: the home, ids, times and process numbers."""
    varying = (
        rf"{home.folder.name}|[0-9a-f-]{{36}}|(?:Chunk ID|PGID|Wall time|\"create_time\"): [\w.]+|_\d{{13}}"
    )
    return [re.sub(varying, "", asked.conversation) for asked in home.asked]


@every_program
def test_a_healthy_runs_messages_are_unchanged(program, tmp_path):
    bare = play(program, tmp_path / "home1", scenes.orderly)
    guarded = play(program, tmp_path / "home2", scenes.orderly, *GUARD)

    assert len(bare.asked) == 4
    assert conversations(guarded) == conversations(bare)
    assert history(guarded).alarms == []
    assert history(guarded).stops == [("natural", None)]
    assert sum(call.input_tokens or 0 for call in history(guarded).of("model_call")) == 4000


@every_program
def test_a_model_that_heeds_the_note_finishes_and_has_recovered(program, tmp_path):
    home = play(program, tmp_path, scenes.heeding, *GUARD)

    assert first_to_see_the_note(home) == 5
    assert history(home).stops == [("natural", None)]
    assert history(home).recoveries == [("nudge", True)]


@every_program
def test_a_model_that_does_not_is_stopped(program, tmp_path):
    home = play(program, tmp_path, scenes.stubborn, *GUARD)

    assert first_to_see_the_note(home) == 5
    assert history(home).stops == [("stop_condition", "guard:stuck_loop")]
    assert history(home).recoveries == [("nudge", False), ("nudge", False), ("stop", None)]
    assert len(history(home).of("action")) == 7
    if program == "codex":  # It cannot be halted, so every further call is refused.
        assert len(home.asked) == GIVES_UP_AT + 1
        assert home.asked[-1].conversation.count("No such file") == 7
    else:
        assert len(home.asked) == 7


@every_program
def test_with_no_flag_it_only_reports_and_a_server_hears_it(program, tmp_path):
    with Server(tmp_path / "server", token="a-token-for-the-hook") as server:
        environment = {"RUNVITALS_TOKEN": server.token}
        home = play(program, tmp_path / "home", scenes.stubborn, "--url", server.url, environment=environment)
        run_id = history(home).events[0].run_id
        server.wait_for_verdict(run_id, "finished")

        assert "stuck_loop" in [change["to"] for change in server.verdicts(run_id)]
    assert len(home.asked) == GIVES_UP_AT + 1
    assert "runvitals]" not in home.asked[-1].conversation


@every_program
def test_a_broken_hook_blocks_nothing(program, tmp_path):
    (tmp_path / "a-file").touch()
    environment = {"XDG_STATE_HOME": str(tmp_path / "a-file")}

    home = play(program, tmp_path / "home", scenes.healthy, *GUARD, environment=environment)

    assert (home.done.returncode, len(home.asked)) == (0, 4)
    assert home.asked[-1].conversation.count("gamma") >= 2  # The call, and its output.


def test_a_looping_subagent_is_stopped_and_its_parent_finishes(tmp_path):
    home = play("claude-code", tmp_path, scenes.delegating(scenes.stubborn), *GUARD)

    parent, child = history(home).of("run_started")
    assert child.parent_run_id == child.chain_id == parent.run_id
    assert history(home).stops == [("stop_condition", "guard:stuck_loop"), ("natural", None)]
    assert json.loads(home.done.stdout)["result"] == "Done."


def test_a_codex_subagent_is_a_child(tmp_path):
    home = play("codex", tmp_path, scenes.spawning, *GUARD)

    parent, child = history(home).of("run_started")[:2]
    assert child.parent_run_id == child.chain_id == parent.run_id
    assert [action.run_id for action in history(home).of("action")].count(child.run_id) == 4
    assert history(home).alarms == []


def test_codex_patches_that_never_fit_are_a_loop_though_no_hook_follows_them(tmp_path):
    home = play("codex", tmp_path, scenes.patching, *GUARD)

    assert first_to_see_the_note(home) == 6
    assert history(home).stops == [("stop_condition", "guard:stuck_loop")]
