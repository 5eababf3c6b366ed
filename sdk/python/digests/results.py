"""Reads a tool's result: what it revealed, and whether it reports a failure."""

import json
from functools import partial
from typing import Any, NamedTuple

from runvitals.digests.canonical import MAX_STEP_CHARACTERS, faithful_json, parse_container, tidied_json
from runvitals.digests.causes import is_echoed, is_search_command, unworded_cause, worded_cause
from runvitals.digests.effects import is_a_bare_failure
from runvitals.digests.noise import DATES, RESULT_NOISE, Today, scrub, without_noise
from runvitals.digests.output import (
    SHORT,
    SPACE,
    holds_no_data,
    is_one_word,
    is_silent,
    only_complains,
    read_text,
    read_value,
    reports_failure,
    says_done,
    says_nothing_found,
    without_count,
)

NOTHING_FOUND = "<nothing found>"


class Reading(NamedTuple):
    text: str
    """What to digest."""
    cause: str | None = None
    """The text of the error class, if the call failed."""
    acknowledges: bool = False
    """It only confirms the call."""
    is_bare: bool = False
    """Like `42` or `[]`, it is an answer that means nothing apart from its question."""
    count: int | None = None  # type: ignore[assignment]  # it hides a tuple's method
    """A labelled number that was taken out of `text`, as it may be the harness's count of steps."""
    may_be_an_answer: bool = False
    """A write that says `{"status": "failed"}` has failed, while a read has found just that out."""


def read_result(
    result: object, arguments: str, failed: bool | None, acknowledges: bool | None, today: Today | None
) -> Reading | None:
    """`failed` and `acknowledges` are what the caller knows, or None. The first rule that holds wins."""
    whole, value, text = unwrap(result, today)
    if text is None:
        return None
    text, count = without_count(text)
    if failed is None and (reports_failure(whole) or reports_failure(value) or is_a_bare_failure(text)):
        failed = True
    if failed is None and isinstance(value, dict) and only_complains(value):
        return Reading(text, unworded_cause(text, arguments), count=count, may_be_an_answer=True)
    is_text = isinstance(value, str)
    output = read_text(text) if is_text else read_value(value, len(text) < SHORT, bool(failed))
    silent = is_silent(output)
    found_nothing = says_nothing_found(output) or (silent and is_search_command(arguments))

    if failed or (failed is None and output.exit_code and not found_nothing):
        cause = worded_cause(output, arguments, True)
        return Reading(text, unworded_cause(text, arguments) if cause is None else cause, count=count)
    if failed is None and is_text and output.exit_code is None and not found_nothing:
        cause = worded_cause(output, arguments, False)
        if cause is not None:
            return Reading(text, cause, count=count)
    if acknowledges is not None:
        return Reading(text, acknowledges=acknowledges, count=count)
    if found_nothing:
        return Reading(NOTHING_FOUND)
    if is_text and is_echoed(arguments, text):
        return Reading("", acknowledges=True)
    if not output.is_short:
        return Reading(text, count=count)
    # A short answer to long arguments confirms a write, in any language.
    confirms = says_done(output) or len(arguments) > SHORT or (silent and holds_no_data(value))
    return Reading(text, acknowledges=confirms, is_bare=silent or is_one_word(output), count=count)


def unwrap(result: object, today: Today | None = None) -> tuple[Any, Any, str | None]:
    """The whole result, the value in its text parts if it has only those, and that value's text."""
    whole, text = _settle(result, today)
    message = _text_parts(whole)
    return (whole, whole, text) if message is None else (whole, *_settle(message, today))


def _settle(result: object, today: Today | None) -> tuple[Any, str | None]:
    """The result as parsed JSON or a string, and as text without its noise, unless it is hidden."""
    tidy = partial(without_noise, RESULT_NOISE, DATES, today)
    if isinstance(result, str) and (parsed := tidied_json(result, tidy)):
        return parsed[0], scrub(parsed[1].replace("\\n", "\n"), today)
    value = parse_container(result) if isinstance(result, str) else result
    if not isinstance(value, str):
        if (text := faithful_json(value, tidy)) is None:
            return None, None
        value = json.loads(text)
        if not isinstance(value, str):
            return value, scrub(text.replace("\\n", "\n"), today)
    return value, scrub(value, today).strip(SPACE) if len(value) <= MAX_STEP_CHARACTERS else None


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
