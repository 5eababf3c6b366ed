"""Reads a tool's result: what it revealed, and whether it reports a failure."""

import json
from functools import partial
from typing import Any, NamedTuple

from runvitals.digests.arguments import is_echoed, is_search_command
from runvitals.digests.canonical import canonical_json, parse_container
from runvitals.digests.noise import RESULT_NOISE, is_noise, scrub
from runvitals.digests.output import SHORT, SPACE, read_text, read_value, reports_failure
from runvitals.digests.wording import find_cause, is_silent, says_done, says_nothing_found

NOTHING_FOUND = "<nothing found>"

_omit = partial(is_noise, RESULT_NOISE)


class Reading(NamedTuple):
    text: str
    """What to digest."""
    cause: str | None = None
    """The text of the error class, if the call failed."""
    acknowledges: bool = False


def read_result(result: object, arguments: str, failed: bool | None, acknowledges: bool | None) -> Reading:
    """`failed` and `acknowledges` are what the caller knows, or None. The first rule that holds wins."""
    value, text = _settle(result)
    whole = value
    if (message := _text_parts(value)) is not None:
        value, text = _settle(message)
    if failed is None and (reports_failure(whole) or (value is not whole and reports_failure(value))):
        failed = True
    is_text = isinstance(value, str)
    output = read_text(text) if is_text else read_value(value, len(text) < SHORT, bool(failed))

    if failed:
        return Reading(text, find_cause(output, True) or text)
    found_nothing = says_nothing_found(output)
    may_have_failed = is_text if output.exit_code is None else output.exit_code != 0
    if failed is None and may_have_failed and not found_nothing:
        cause = find_cause(output, bool(output.exit_code))
        if cause is not None:
            return Reading(text, cause)
    if acknowledges is not None:
        return Reading(text, acknowledges=acknowledges)
    silent = is_silent(output)
    if found_nothing or (silent and is_search_command(arguments)):
        return Reading(NOTHING_FOUND)
    if is_text and is_echoed(arguments, text):
        return Reading("", acknowledges=True)
    # A short answer to long arguments confirms a write, in any language.
    confirms = output.is_short and (says_done(output) or len(arguments) > SHORT)
    return Reading(text, acknowledges=silent or confirms)


def read_message(message: object) -> str:
    """The text of what a model or a person said, without its noise."""
    value, text = _settle(message)
    parts = _text_parts(value)
    return text if parts is None else _settle(parts)[1]


def _settle(result: object) -> tuple[Any, str]:
    """The result as parsed JSON or a string, and as text without its noise."""
    value = parse_container(result) if isinstance(result, str) else result
    if not isinstance(value, str):
        text = canonical_json(value, _omit)
        value = json.loads(text)
        if not isinstance(value, str):
            return value, scrub(text.replace("\\n", "\n"))
    return value, scrub(value).strip(SPACE)


def _text_parts(value: Any) -> str | None:
    """The text of a message's or an MCP result's parts, if it has no others."""
    parts = value.get("content") if isinstance(value, dict) else value
    if isinstance(parts, list) and parts and all(map(_is_text_part, parts)):
        return "\n".join(part["text"] for part in parts)
    return None


def _is_text_part(part: Any) -> bool:
    return (
        isinstance(part, dict)
        and part.get("type") in ("text", "input_text", "output_text")
        and isinstance(part.get("text"), str)
    )
