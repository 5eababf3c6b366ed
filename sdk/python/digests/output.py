"""The lines of a result in which a tool says how the call went, without the frame that a harness adds."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

SPACE = " \t\r\n"
SHORT = 300
"""Characters. A status message fits in this; what is longer is data."""

_EDGE_LINES = 8
_EXIT = re.compile(
    r"[\[<(]?[a-z ]{0,32}(?:exit(?:ed with)?|return)[ _]?(?:code|status)[ :=>]{1,3}(-?\d{1,3})\b[^ ]{0,16}",
    re.ASCII,
)
_TAG = re.compile(r"</?[a-z_-]{1,32}>", re.ASCII)
_FRAME = re.compile(
    r"[a-z ]{1,24}: \((?:none|empty)\)|[ #=`-]*|[^ ]*[$#]"  # nothing, a rule, a prompt
    r"|original token count: \d{1,9}"
    r"|(?!.*(?:erro|erreur|fehler|fail|timed out)|success)"
    r"(?:[^:]{1,60}:[ #0]*|\[[a-z]+[ :][^\[\]]*\]|\([a-z]+[ :][^()]*\))",  # a heading, a note
    re.ASCII | re.DOTALL,
)
_FRAME_ENDS = " #=`-$:])0123456789"
"""Most lines end otherwise, and are spared the pattern."""
_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")


class Output(NamedTuple):
    lines: list[str]
    """The first and last few that say something, in lower case."""
    is_short: bool
    exit_code: int | None


def read_text(text: str) -> Output:
    lines = text.split("\n", 2 * _EDGE_LINES)
    is_whole = len(lines) <= 2 * _EDGE_LINES
    said, exit_code = [], None
    for line in lines if is_whole else lines[:_EDGE_LINES] + text.rsplit("\n", _EDGE_LINES)[1:]:
        line = line.strip(SPACE)[:SHORT].lower()
        if ("code" in line or "status" in line) and (status := _EXIT.fullmatch(line)):
            exit_code = int(status[1])
            continue
        line = (_TAG.sub("", line) if "<" in line else line).strip(SPACE)
        if line and (line[-1] not in _FRAME_ENDS or not _FRAME.fullmatch(line)):
            said.append(line)
    return Output(said, is_whole and sum(map(len, said)) < SHORT, exit_code)


def read_value(value: Any, is_short: bool, failed: bool) -> Output:
    """`value` is parsed JSON. Long data says nothing of a call that went well, so it gives no lines."""
    fields = value if isinstance(value, dict) else {}
    codes = [fields[name] for name in _EXIT_FIELDS if type(fields.get(name)) is int]
    exit_code = codes[0] if codes else None
    if not (is_short or exit_code or failed):
        return Output([], False, exit_code)
    text = "\n".join(filter(None, strings_in(_error_field(fields) or value)))
    return Output(read_text(text).lines if text else [], is_short, exit_code)


def reports_failure(value: Any) -> bool:
    return isinstance(value, dict) and (
        bool(_error_field(value))
        or value.get("error") is True
        or value.get("isError") is True
        or value.get("is_error") is True
        or value.get("ok") is False
        or value.get("success") is False
        or value.get("status") == "error"
    )


def holds_no_data(value: Any) -> bool:
    """Of a short value with no lines: `{"ok": true}` only confirms, while `[]` and `{"count": 3}` answer."""
    fields = value if isinstance(value, dict) else {"": value}
    if any(isinstance(member, list) for member in fields.values()):
        return False
    return (
        any(fields.get(name) is True for name in ("ok", "success"))
        or any(name in fields for name in _EXIT_FIELDS)
        or all(member is None or member is True or isinstance(member, str) for member in fields.values())
    )


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)


def _error_field(fields: dict[str, Any]) -> object:
    error = fields.get("error")
    return error if isinstance(error, str | dict) else None
