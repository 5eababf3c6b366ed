"""Puts the hook into a program's settings, or takes it out, and leaves the rest of the file as it is."""

import difflib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from runvitals.errors import RunvitalsError
from runvitals.streams.importing.hooks.programs import PROGRAMS

_VARIABLES = (
    "RUNVITALS_URL",
    "RUNVITALS_TOKEN",
    "RUNVITALS_POLICY",
    "RUNVITALS_DIGEST_KEY",
    "XDG_STATE_HOME",
)
_OURS = re.compile(rf"""(?:^|[\s/'"])runvitals['"]? hook (?:{"|".join(PROGRAMS)})(?:\s|$)""")


def usual_settings(name: str) -> Path:
    program = PROGRAMS[name]
    return Path(
        os.environ.get(program.home_variable) or program.default_home, program.settings_file
    ).expanduser()


class SettingsChange:
    """`command` replaces any hook of ours that the file has. None only removes it."""

    def __init__(self, name: str, path: Path, command: str | None) -> None:
        self._path = path.resolve()  # It may be a link into a repository of dotfiles.
        self._stored = self._path.read_bytes() if self._path.exists() else b""
        self._before = _parse(self._stored, path)
        self._after = _merged(self._before, name, command)
        self.is_needed = self._after != self._before

    def difference(self) -> list[str]:
        before, after = (self._text(settings).splitlines() for settings in (self._before, self._after))
        return list(difflib.unified_diff(before, after, lineterm="", n=1))[2:]

    def write(self) -> None:
        if not self._after:
            self._path.unlink()
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        new = self._path.with_name(f"{self._path.name}.runvitals-new")
        new.touch(0o600)
        line_end = "\r\n" if b"\r\n" in self._stored else "\n"
        ending = "\n" if self._stored.endswith(b"\n") or not self._stored else ""
        new.write_text(self._text(self._after) + ending, "utf-8", "backslashreplace", line_end)
        if self._path.exists():
            shutil.copymode(self._path, new)
        new.replace(self._path)

    def _text(self, settings: dict[str, Any]) -> str:
        indent = re.search(rb'^([ \t]+)"', self._stored, re.MULTILINE)
        return json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)


def _parse(stored: bytes, path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(stored) if stored.strip() else {}
    except json.JSONDecodeError as error:
        is_comment = error.doc[error.pos : error.pos + 2] in ("//", "/*")
        problem = "a comment, which rewriting the file would lose" if is_comment else f"not JSON: {error.msg}"
        raise RunvitalsError(f"{path}:{error.lineno}: {problem}. Nothing was changed.") from None
    except (ValueError, RecursionError):
        raise RunvitalsError(f"{path}: not JSON in UTF-8. Nothing was changed.") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise RunvitalsError(f"{path}: the settings and their `hooks` must be objects. Nothing was changed.")
    return settings


def _merged(settings: dict[str, Any], name: str, command: str | None) -> dict[str, Any]:
    program, hooks = PROGRAMS[name], dict(settings.get("hooks", {}))
    handler: dict[str, Any] = {"type": "command", "command": command, "timeout": program.timeout}
    if program.hides_variables:  # It fills these in as it reads its settings, so no secret is written down.
        handler["env"] = {name: f"${{{name}:-}}" for name in _VARIABLES}
    group = {"hooks": [handler]}
    for hook in dict.fromkeys([*hooks, *program.moments]):
        groups = hooks.get(hook, [])
        wanted = [group] if command and hook in program.moments else []
        if not isinstance(groups, list):
            if wanted:
                raise RunvitalsError(f"hooks.{hook} in the settings must be a list. Nothing was changed.")
            continue
        others = [rest for each in groups if (rest := _without_ours(each)) is not None]
        if [each for each in groups if each not in others] != wanted:
            hooks[hook] = others + wanted
            if not hooks[hook]:
                del hooks[hook]
    if hooks == settings.get("hooks", {}):
        return settings
    return {key: value for key, value in (settings | {"hooks": hooks}).items() if key != "hooks" or value}


def _without_ours(group: Any) -> Any:
    """None if nothing else was in it."""
    handlers = group.get("hooks") if isinstance(group, dict) else None
    if not handlers or not isinstance(handlers, list):
        return group
    others = [
        one for one in handlers if not (isinstance(one, dict) and _OURS.search(str(one.get("command"))))
    ]
    return group | {"hooks": others} if others else None
