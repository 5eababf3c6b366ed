"""Records tests/hooks/recorded, without the programs' own prose or the paths of the machine.

The `interactive` session is not made here: its keys were sent to Claude Code's terminal interface.
"""

import json
import re
import shlex
import tempfile
from functools import partial

from runvitals.streams.importing.hooks.programs import PROGRAMS
from tests.hooks.programs import scenes
from tests.hooks.programs.mock_model import Call
from tests.support.paths import ROOT

RECORDED = ROOT / "tests/hooks/recorded"
_SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
_UNUSED = ("cwd", "workspace_cwd", "context_window", "effort", "permission_suggestions", "permission_mode")
_LONGEST_TEXT = 160


def refused(asked):
    return [[Call("Write", {"file_path": "note.txt", "content": "x"})], [Call("Absent", {})], "Done."][
        asked.turn
    ]


_SCENES = {
    **{(program, name): getattr(scenes, name) for program in PROGRAMS for name in ("healthy", "stubborn")},
    ("claude-code", "subagent"): scenes.delegating(scenes.healthy),
    ("claude-code", "background"): scenes.delegating(scenes.healthy, background=True),
    ("claude-code", "refused"): refused,
    ("claude-code", "stop-hook"): scenes.healthy,
    ("codex", "stop-hook"): scenes.healthy,
}


def record():
    RECORDED.mkdir(exist_ok=True)
    for (program, name), script in _SCENES.items():
        with tempfile.TemporaryDirectory() as folder:
            home = scenes.play(program, folder, script, prepare=partial(_add_recorder, name == "stop-hook"))
            lines = filter(None, (home.folder / "payloads").read_text().splitlines())
            payloads = [_scrubbed(json.loads(line), folder) for line in lines]
        (RECORDED / f"{program}.{name}.ndjson").write_text(
            "".join(f"{json.dumps(one)}\n" for one in payloads)
        )


def _add_recorder(refuses_a_stop, home):
    home.use_direct_calls()
    path, log = home.folder / _SETTINGS[home.program], shlex.quote(str(home.folder / "payloads"))
    commands = {hook: [f"flock {log} sh -c 'cat; echo' >> {log}"] for hook in PROGRAMS[home.program].moments}
    if refuses_a_stop:
        commands["Stop"].append(scenes.REFUSE_ONE_STOP)
    hooks = {
        hook: [{"hooks": [{"type": "command", "command": command} for command in each]}]
        for hook, each in commands.items()
    }
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | {"hooks": hooks}))


def _scrubbed(value, folder):
    if isinstance(value, dict):
        return {key: _scrubbed(each, folder) for key, each in value.items() if key not in _UNUSED}
    if isinstance(value, list):
        return [_scrubbed(each, folder) for each in value]
    if not isinstance(value, str):
        return value
    if value.endswith(".jsonl"):
        return f"/transcripts/{value.rpartition('/')[2]}"
    if len(value) > _LONGEST_TEXT:
        return re.match(r"(?:<[\w-]+>)?", value)[0] + "(cut)"
    return value.replace(folder, "")
