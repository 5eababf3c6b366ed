"""What a tool's output says: its lines without a harness's frame, their words, and what those report."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from runvitals.digests.canonical import utf16


class Pattern:
    """It costs nothing until it is used, for a hook's process lives only milliseconds."""

    def __init__(self, source: str) -> None:
        self._source = source

    def search(self, text: str) -> re.Match[str] | None:
        return (self._for_ascii if text.isascii() else self._whole).search(text)

    def sub(self, replacement: str | Callable[[re.Match[str]], str], text: str) -> str:
        return self._whole.sub(replacement, text)

    def on(self, text: str) -> re.Pattern[str]:
        """Compiled for use on `text`."""
        return self._for_ascii if text.isascii() else self._whole

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)

    @cached_property
    def _for_ascii(self) -> re.Pattern[str]:
        """Without the ranges and words of other scripts, which are slow to compile and to try."""
        return re.compile(re.sub(r"-\\u[0-9a-f]{4}|\|[^ -~]+(?=[|)])", "", self._source), re.ASCII)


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
_OF_A_COMPLAINT = ("errors", "status", "message", "reason", "detail", "code")

WIDE = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Kana, Han and Hangul, where a name runs into the text around it."""

_WORD = Pattern(rf"[a-z0-9_\u00c0-\u1fff]+|[{WIDE}]")
QUOTED = Pattern(
    r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`']*[`'])"""
    r"|[\u2018\u201c\u201e\u00ab\u00bb\u300c][^\u2019\u201c\u201d\u00ab\u00bb\u300d]*"
    r"[\u2019\u201c\u201d\u00ab\u00bb\u300d]"
)

_NOTHING_FOUND = Pattern(r"(?:found )?(?:no|0|nothing) (?:\w+ ){0,2}(?:match(?:es)?|results?|found)\b")
_NUMBER = Pattern(r" \(?\d")
_SUCCESS = Pattern(
    r"\b(?:success(?:ful(?:ly)?)?|succeeded|ok|done|completed?|created|updated|edited|modified|saved|written"
    r"|wrote|added|inserted|deleted|removed|sent|logged|recorded|applied|queued|stored|accepted|noted"
    r"|acknowledged|appended|replaced|moved|copied|renamed|posted|published|uploaded|submitted"
    r"|archived|marked|scheduled|filled|indexed|imported|delivered|assigned|rows? affected|204 no content"
    r"|guardad[oa]|salv[oa]|enregistrée?"
    r"|clicked|pressed|scrolled|typed|erfolgreich|gespeichert|con éxito|correctamente|sucesso|succès)(?!\w)"
    r"|успешно|готово|сохран[её]н|成功|已完成|已保存|完了|保存しました|성공|완료|저장되었"
)
_NOT_YET = Pattern(r"\b(?:not|nothing|please|must|nicht|não|sem|sans|pas|no se)\b|[未不]|не ")
_NO_OUTPUT = Pattern(r"(?:no|any|without) output")
_LEFT = r"\b((?<=(?:tep|urn)s left: )\d{1,4}\b|\d{1,4}(?= (?:steps?|turns?|iterations?) (?:left|remaining)))"
_COUNT = Pattern(
    r"(?<![A-Za-z])(?:[Ss]tep|[Tt]urn|[Ii]teration|STEP|TURN|ITERATION)"
    r"""(?:[ _]?(?:[Cc]ount|[Nn]umber)|s used)?["']?[ :=#>]{1,3}(\d{1,4})(?!\w|\.\d)"""
    f"|{_LEFT}"
)
_COUNTDOWN = Pattern(_LEFT)


def ends_of(text: str) -> tuple[str, str]:
    return text[:SHORT], text[-SHORT:]


def without_count(text: str) -> tuple[str, int | None]:
    """Takes out the first number near an end that may be a harness's count. A countdown's is negative."""
    for start in (0, len(text) - SHORT) if len(text) > SHORT else (0,):
        end = text[start : start + SHORT]
        lower = end.lower().replace("return", "")
        if ("step" in lower or "turn" in lower or "iteration" in lower) and (found := _COUNT.search(end)):
            first, last = found.span(1 if found[1] else 2)
            rest = _COUNTDOWN.sub("#", end[last:]) + text[start + SHORT :]
            return f"{text[: start + first]}#{rest}", int(found[1] or f"-{found[2]}")
    return text, None


def words_in(text: str) -> list[str]:
    """In lower case and without punctuation. Each wide character is a word."""
    return _WORD.on(text).findall(text.lower())


def without_quotes(line: str) -> str:
    return QUOTED.on(line).sub("", line)


class Output(NamedTuple):
    lines: list[str]
    """The first and last few that say something, in lower case."""
    is_short: bool
    exit_code: int | None


def read_text(text: str) -> Output:
    lines = text.split("\n", 2 * _EDGE_LINES)
    is_whole = len(lines) <= 2 * _EDGE_LINES
    spoken, exit_code = [], None
    for line in lines if is_whole else lines[:_EDGE_LINES] + text.rsplit("\n", _EDGE_LINES)[1:]:
        line = line.strip(SPACE)[:SHORT].lower()
        if ("code" in line or "status" in line) and (status := _EXIT.fullmatch(line)):
            exit_code = int(status[1])
        else:
            spoken.append(line)
    if is_whole:
        said = list(filter(None, map(_unframed, spoken)))
        return Output(said, sum(map(len, said)) < SHORT, exit_code)
    # Of a long text only the first and the last matter.
    unread = iter(spoken)
    first = next(filter(None, map(_unframed, unread)), "")
    last = next(filter(None, map(_unframed, reversed(list(unread)))), "")
    return Output([line for line in (first, last) if line], False, exit_code)


def _unframed(line: str) -> str:
    line = (_TAG.sub("", line) if "<" in line else line).strip(SPACE)
    return "" if line[-1:] in _FRAME_ENDS and _FRAME.fullmatch(line) else line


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


def only_complains(fields: dict[str, Any]) -> bool:
    """Beside other data, such as an id, it describes a thing and not the call."""
    errors, status = fields.get("errors"), fields.get("status")
    has_failed = isinstance(status, str) and status.lower() in ("failed", "failure")
    return (has_failed or (isinstance(errors, list) and bool(errors))) and all(
        name in _OF_A_COMPLAINT or member is None for name, member in fields.items()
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
    """In canonical order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in map(value.get, sorted(value, key=utf16)) if isinstance(value, dict) else value:
            yield from strings_in(member)


def _error_field(fields: dict[str, Any]) -> object:
    error = fields.get("error")
    return error if isinstance(error, str | dict) else None


def says_nothing_found(output: Output) -> bool:
    """A line with another number in it may be a count that rises."""
    if len(output.lines) != 1 or not (said := _NOTHING_FOUND.on(output.lines[0]).match(output.lines[0])):
        return False
    return not _NUMBER.search(without_quotes(output.lines[0][said.end() :]))


def is_silent(output: Output) -> bool:
    return output.is_short and (not output.lines or bool(_NO_OUTPUT.search(output.lines[0])))


def says_done(output: Output) -> bool:
    """A first line that reports success; or lone words, one of which does."""
    lines = output.lines
    return _reports_success(lines[0]) if " " in "".join(lines) else any(map(_reports_success, lines))


def is_one_word(output: Output) -> bool:
    return len(output.lines) == 1 and " " not in output.lines[0]


def _reports_success(line: str) -> bool:
    """`You must be logged in` does not."""
    said = _SUCCESS.search(line)
    return said is not None and not _NOT_YET.search(without_quotes(line[: said.start()]))
