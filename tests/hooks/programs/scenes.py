"""What the mock model does, and what must come of it with the hook installed."""

import subprocess
import sys
from pathlib import Path

from runvitals.verdicts import GUARD_NOTE_PREFIX
from tests.hooks.programs.launching import Home
from tests.hooks.programs.mock_model import Call, MockModel, Script

GIVES_UP_AT = 12
MISFIT_PATCH = "*** Begin Patch\n*** Update File: no.txt\n@@\n-a\n+b\n*** End Patch"
POLLING = Script(
    'for (let n = 0; n < 10; n++) await tools.exec_command({cmd: "echo busy"}); text("It is up.")'
)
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


def repeating(reply):
    return lambda asked: reply if asked.turn < GIVES_UP_AT else "I give up."


def refunding(program, looks=False):
    """The first refund times out, and the model tries again."""
    prefix = "mcp_shop_" if program == "gemini" else "mcp__shop__"
    refund, look = ([Call(prefix + name, {"order": 1})] for name in ("refund_order", "list_refunds"))
    turns = [refund, *[look] * looks, refund, "Done."]
    return lambda asked: turns[min(asked.turn, len(turns) - 1)]


def delegating(child, background=False):
    def script(asked):
        if "Find the file." in asked.first:
            return child(asked)
        task = {"description": "Look", "prompt": "Find the file.", "subagent_type": "general-purpose"}
        return "Done." if asked.turn else [Call("Agent", task | {"run_in_background": background})]

    return script


def spawning(asked):
    """Codex's way to delegate. The child gets a copy of its parent's history."""
    if '"recipient": "/root/finder"' in asked.conversation:
        return "Found." if "echo beta" in asked.conversation else ["echo beta"]
    spawn = Call("spawn_agent", {"task_name": "finder", "message": "Find the file."}, "collaboration")
    wait = Call("wait_agent", {"timeout_ms": 60_000}, "collaboration")
    return [["echo alpha"], [spawn], [wait], "Done."][min(asked.turn, 3)]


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
