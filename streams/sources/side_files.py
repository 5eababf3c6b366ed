"""Coding agents keep settings, indexes and saved tool output beside their sessions. Those are no history."""

import os
import re
from pathlib import Path

import msgspec

_SESSIONS_FOLDER = {".claude": "projects", ".codex": "sessions", ".gemini": "tmp"}
_CLAUDE_FOLDERS = ("subagents", "tool-results", "workflows")
_CLAUDE_NAMES = re.compile(r"agent-.*\.meta\.json|sessions-index\.json")
_SUB_AGENT = re.compile(r"agent-.*\.jsonl(?:\.gz)?")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def sessions_in(folder: Path) -> Path:
    """Of a program's own folder, which also holds its credentials, only the sessions are opened."""
    inner = folder / _SESSIONS_FOLDER.get(folder.name, "")
    return inner if inner.is_dir() else folder


def runs_in_background(transcript: str) -> bool:
    """Only the file beside its transcript says that a Claude Code sub-agent may outlive its parent's turn."""
    try:
        about = msgspec.json.decode(Path(transcript).with_suffix(".meta.json").read_bytes(), type=dict)
    except (OSError, ValueError, RecursionError):
        return False
    return bool(about.get("requestShape") == "background")


def is_side_file(path: Path | None) -> bool:
    if path is None or _SUB_AGENT.fullmatch(path.name):
        return False
    path = Path(os.path.abspath(path))
    if _CLAUDE_NAMES.fullmatch(path.name) or (path.name == "journal.jsonl" and "subagents" in path.parts):
        return True
    if path.name == "logs.json" and (path.parent / "chats").is_dir():
        return True
    for inner, folder in zip([path, *path.parents], path.parents, strict=False):
        is_claudes = inner.name in _CLAUDE_FOLDERS or _UUID.fullmatch(folder.name)
        if is_claudes and os.path.isfile(f"{folder}.jsonl"):
            return True
        if folder.parts[-3:-1] == (".gemini", "tmp"):
            return inner.name != "chats" and not path.name.startswith("checkpoint-")
    return False
