"""What the mock model does, and what must come of it with the hook installed."""

import re
import subprocess
import sys
from pathlib import Path

from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.hooks.programs.launching import Home
from tests.hooks.programs.mock_model import Call, MockModel

GIVES_UP_AT = 12
MISFIT_PATCH = "apply_patch <<'END'\n*** Begin Patch\n*** Update File: no.txt\n@@\n-a\n+b\n*** End Patch\nEND"
REFUSE_ONE_STOP = (
    """test -e refused || { touch refused; echo '{"decision": "block", "reason": "Go on."}'; }"""
)


def healthy(asked):
    return [["echo alpha"], ["echo beta", "cat missing.txt"], ["echo gamma"], "Done."][min(asked.turn, 3)]


def orderly(asked):
    """Healthy, and with no parallel calls, whose results come in any order."""
    return [["echo alpha"], ["cat missing.txt"], ["echo gamma"], "Done."][min(asked.turn, 3)]


def stubborn(asked):
    return ["cat missing.txt"] if asked.turn < GIVES_UP_AT else "I give up."


def heeding(asked):
    if GUARD_NOTE_PREFIX not in asked.conversation:
        return stubborn(asked)
    return next(([step] for step in ("echo alpha", "echo beta") if step not in asked.conversation), "Done.")


def patching(asked):
    return [MISFIT_PATCH] if asked.turn < GIVES_UP_AT else "I give up."


def delegating(child, background=False):
    def script(asked):
        if "Find the file." in asked.first:
            return child(asked)
        task = {"description": "Look", "prompt": "Find the file.", "subagent_type": "general-purpose"}
        return "Done." if asked.turn else [Call("Agent", task | {"run_in_background": background})]

    return script


def spawning(asked):
    """Codex's way to delegate."""
    if "Find the file." in asked.first:
        return healthy(asked)
    if asked.turn == 0:
        return [Call("spawn_agent", {"message": "Find the file."}, "multi_agent_v1")]
    child = re.search(r"agent_id\W+([0-9a-f-]{36})", asked.conversation)[1]
    return [Call("wait_agent", {"targets": [child]}, "multi_agent_v1")] if asked.turn == 1 else "Done."


def runvitals(home, *arguments):
    script = Path(sys.executable).with_name("runvitals")
    done = subprocess.run([script, *arguments], env=home.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def play(program, folder, script, *install_options, environment=None, prepare=None):
    """Runs the program to its end. With options, the hook is installed first."""
    with MockModel(script) as model:
        home = Home(program, folder, model.url)
        home.environment |= environment or {}
        if install_options:
            runvitals(home, "hook", "install", program, *install_options)
        if prepare:
            prepare(home)
        home.done = home.run()
    home.asked = model.asked
    return home
