"""Copies a coding agent's session files without the machine's paths and the program's own prompts.

Usage: python scrub.py HOME FROM TO    HOME is the folder that the program ran in; FROM is a folder in it.
"""

import json
import re
import sys
from pathlib import Path

BULKY = """
    shape params rendered base_instructions state toolUseResult hookInfos compactMetadata modelUsage tools
    permission_profile thread_settings slash_commands skills agents internal_chat_message_metadata_passthrough
    metadata description rate_limits
"""
TELLING_ATTACHMENTS = ("max_turns_reached", "hook_stopped_continuation")
CONVERSATION = (
    "user",
    "assistant",
    "gemini",
    "response_item",
    "token_count",
    "task_complete",
    "task_started",
    "session_meta",
    "turn_context",
)


def scrubbed(value, home):
    if isinstance(value, dict):
        return {key: scrubbed(member, home) for key, member in value.items() if key not in BULKY.split()}
    if isinstance(value, list):
        return [scrubbed(member, home) for member in value]
    if isinstance(value, str):
        value = value.replace(home, "/home/user").replace(re.sub(r"\W", "-", home), "-home-user")
        return value if len(value) < 200 or "<hook_context>" in value else f"{value[:24]}..."
    return value


def lines_of(path, home):
    """Of the program's bookkeeping, the first line of each kind."""
    seen = set()
    for line in map(json.loads, path.read_text().splitlines()):
        kind = line["payload"]["type"] if line.get("type") == "event_msg" else line.get("type")
        if kind == "item_completed" and line["payload"]["item"]["type"] == "McpToolCall":
            kind = "response_item"
        elif kind == "attachment" and line["attachment"]["type"] not in TELLING_ATTACHMENTS:
            line["attachment"] = {"type": line["attachment"]["type"]}
        elif kind == "attachment":
            kind = "user"
        if (
            kind in CONVERSATION
            or "$rewindTo" in line
            or (kind, line.get("subtype"), "$set" in line) not in seen
        ):
            seen.add((kind, line.get("subtype"), "$set" in line))
            yield json.dumps(scrubbed(line, home), separators=(",", ":")) + "\n"


if __name__ == "__main__":
    home, source, target = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    for path in [*source.rglob("*.json"), *source.rglob("*.jsonl")]:
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text("".join(lines_of(path, home)))
