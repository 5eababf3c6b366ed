"""What the hook does to the real programs. Only `python -m tests.hooks.programs` runs these."""

import json
import re

import pytest

from runvitals.streams.importing.hooks.programs import PROGRAMS
from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.hooks.history import History
from tests.hooks.hooked import GUARD
from tests.hooks.programs import scenes
from tests.hooks.programs.launching import Home
from tests.hooks.programs.mock_model import Call, Script
from tests.hooks.programs.scenes import GIVES_UP_AT, play
from tests.support.server import Server
from tests.support.transcripts import Imported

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
    varying += r"|(?:chunk_id|wall_time_seconds)\W+[\w.-]+|Wall time [\d.]+"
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

    assert first_to_see_the_note(home) == 5 + (program == "codex")  # A script's end fires no hook.
    assert history(home).stops == [("natural", None)]
    assert history(home).recoveries[-1] == ("nudge", True)


@every_program
def test_a_model_that_does_not_is_stopped(program, tmp_path):
    home = play(program, tmp_path, scenes.stubborn, *GUARD)

    assert first_to_see_the_note(home) == 5 + (program == "codex")  # A script's end fires no hook.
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
        server.wait_for_verdict(run_id, "undelivered")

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
    assert [action.run_id for action in history(home).of("action")].count(child.run_id) == 1
    assert history(home).alarms == []
    imported = Imported(home.folder / ".codex")
    assert [action.run_id for action in imported.actions].count(child.run_id) == 1
    assert (imported.problems, imported.alarms()) == ([], [])


@pytest.mark.parametrize("in_a_script", [True, False])
def test_codex_patches_that_never_fit_are_a_loop_though_no_hook_follows_them(tmp_path, in_a_script):
    patch = [Call("apply_patch", scenes.MISFIT_PATCH)]
    direct = [f"apply_patch <<'END'\n{scenes.MISFIT_PATCH}\nEND"]
    script, prepare = (
        scenes.repeating(patch if in_a_script else direct),
        None if in_a_script else Home.use_direct_calls,
    )

    home = play("codex", tmp_path, script, *GUARD, prepare=prepare)

    assert first_to_see_the_note(home) == 6
    assert history(home).stops == [("stop_condition", "guard:stuck_loop")]


def test_codex_scripts_that_fail_before_any_call_are_reported_as_a_loop(tmp_path):
    home = play("codex", tmp_path, scenes.repeating(Script("absent()")), *GUARD)

    assert len(history(home).of("action")) == GIVES_UP_AT
    assert "stuck_loop" in history(home).alarms


def test_a_codex_script_that_polls_is_one_step(tmp_path):
    home = play("codex", tmp_path, lambda asked: "Done." if asked.turn else scenes.POLLING, *GUARD)

    assert GUARD_NOTE_PREFIX not in home.asked[-1].conversation
    assert ([action.tool for action in history(home).of("action")], history(home).alarms) == (["exec"], [])


@every_program
@pytest.mark.parametrize(
    ("flag", "looks", "paid"), [("--hold", False, 1), ("--nudge", False, 2), ("--hold", True, 2)]
)
def test_a_refund_that_timed_out_is_held_until_the_model_has_looked(program, tmp_path, flag, looks, paid):
    home = play(program, tmp_path, scenes.refunding(program, looks), flag, prepare=Home.open_shop)

    assert home.ledger.read_text().count("paid") == paid
    assert ("may already have happened" in home.asked[-1].conversation) == (paid == 1)
    assert ("unsafe_retry" in history(home).alarms) == (flag == "--nudge")
    imported = Imported(home.folder / f".{program.removesuffix('-code')}")
    assert ("unsafe_retry" in imported.alarms()) == (flag == "--nudge")


def test_gemini_cli_reports_from_ci_where_it_hides_variables_from_hooks(tmp_path):
    with Server(tmp_path / "server", token="a-token-for-the-hook") as server:
        environment = {"GITHUB_SHA": "0" * 40, "RUNVITALS_URL": server.url, "RUNVITALS_TOKEN": server.token}
        home = play("gemini", tmp_path / "home", scenes.orderly, "--nudge", environment=environment)

        server.wait_for_verdict(history(home).events[0].run_id, "finished")
    assert server.token not in (home.folder / ".gemini/settings.json").read_text()
