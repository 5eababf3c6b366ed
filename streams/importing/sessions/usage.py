"""Where each coding agent's transcript says what an answer used. It is light, since a hook imports it."""

from typing import Any

from runvitals.messages.usage import Usage, read_usage


def answer_in(line: dict[str, Any], path: str = "") -> tuple[object, object, Usage | None]:
    """Its id, model and usage. An answer may be written several times, each with its usage so far."""
    match line:
        case {"type": "assistant", "message": dict(about)}:  # Claude Code
            answer_id, name, path = about.get("id"), "usage", f"{path}.message"
        case {"type": "token_usage_record", "payload": dict(about)}:  # Codex
            answer_id, name, path = about.get("response_id"), "usage", f"{path}.payload"
        case about:  # Gemini CLI
            answer_id, name = line.get("id"), "tokens"
    return answer_id, about.get("model"), read_usage(about.get(name), f"{path}.{name}", about)
