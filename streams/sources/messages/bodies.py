"""Response bodies of Chat Completions, Responses, Bedrock Converse and Gemini. Anthropic's is a message."""

from typing import Any

from runvitals.streams.sources.importer import dig, field
from runvitals.streams.sources.messages import responses, roles
from runvitals.streams.sources.messages.blocks import text_of
from runvitals.streams.sources.parts import Answer, Parts
from runvitals.streams.sources.usage import read_usage

_Objects = list[dict[str, Any]]


def is_response(body: dict[str, Any]) -> bool:
    output = body.get("output")
    return (
        body.get("object") == "response"
        or isinstance(dig(output, "message"), dict)
        or _begins_with(output, "type")
        or _begins_with(body.get("choices"), "message")
        or _begins_with(body.get("candidates"), "content", "finishReason", "finish_reason")
    )


def read_response(body: dict[str, Any], path: str) -> Parts:
    """Of several choices or candidates, the first."""
    first: dict[str, Any] = {}
    if body.get("choices"):
        first = field(body, "choices", _Objects, path)[0]
        parts = _message(first, "message", f"{path}.choices[0]")
    elif body.get("candidates"):
        first = field(body, "candidates", _Objects, path)[0]
        parts = _message(first, "content", f"{path}.candidates[0]")
    elif isinstance(body.get("output"), dict):
        parts = _message(body["output"], "message", f"{path}.output")
    else:
        parts = _items(field(body, "output", _Objects, path), f"{path}.output")
    reason = first.get("finish_reason") or first.get("finishReason") or body.get("stopReason")
    code = dig(body, "error", "code")
    about = Answer(
        model=body.get("model") or body.get("modelVersion") or body.get("model_version"),
        usage=read_usage(
            body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata"), f"{path}.usage"
        ),
        stop_reason=reason or dig(body, "incomplete_details", "reason") or body.get("status"),
        error_class=code if isinstance(code, str) else None,
    )
    for part in parts:
        yield about._replace(text=part.text) if isinstance(part, Answer) else part


def _message(owner: dict[str, Any], name: str, path: str) -> Parts:
    message = field(owner, name, dict | None, path) or {}
    return roles.read(message | {"role": "assistant"}, f"{path}.{name}")


def _items(items: _Objects, path: str) -> Parts:
    yield Answer("\n".join(text_of(item.get("content")) for item in items if "role" in item))
    for number, item in enumerate(items):
        yield from responses.read(item, f"{path}[{number}]")


def _begins_with(values: object, *names: str) -> bool:
    return isinstance(values, list) and any(dig(first, name) for first in values[:1] for name in names)
