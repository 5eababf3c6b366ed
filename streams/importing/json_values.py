"""Splits text into JSON values: one a line, spread over lines, or the elements of an array."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TextIO

import orjson

from runvitals.digests.canonical import to_utf8

MAX_VALUE_CHARACTERS = 128_000_000
TOO_DEEP = "nested too deeply; the limit is about 1,000 levels"
_CHUNK = 1 << 20
_LONGEST_TOKEN = len("-Infinity")

_GAP = re.compile(r"[\s,\ufeff\x00\x1a]*")
_INDENT = re.compile(r"[ \t]*")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()


class Unparsed(NamedTuple):
    """Stands in for a value that could not be read."""

    problem: str


Entry = tuple[Any, int, int, int]
"""A value, its first line, its length, and the number of the array that holds it (or 0)."""


class JsonValues:
    """Holds one value at a time, and after a bad one finds the start of the next."""

    def __init__(self, opening: AbstractContextManager[TextIO]) -> None:
        self._opening = opening
        self._read_line: Callable[[int], str]
        self._text = ""
        self._at = 0
        self._line = 1
        self._indent = 0
        self._arrays = 0
        self._array_line: int | None = None
        """Where the array that is being read began."""

    def __iter__(self) -> Iterator[Entry]:
        try:
            with self._opening as stream:
                self._read_line = read_line = stream.readline
                while line := read_line(_CHUNK):
                    try:
                        value = orjson.loads(line)
                    except orjson.JSONDecodeError:
                        value = None
                    if type(value) is dict and line[-1] == "\n":
                        yield value, self._line, len(line), 0
                        self._line += 1
                    else:
                        yield from self._scan(line)
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or getattr(error, "reason", error)
            yield Unparsed(f"the file cannot be read from here on: {cause}"), self._line, 0, 0

    def _scan(self, line: str) -> Iterator[Entry]:
        """The slow way, until the text in hand ends outside any value."""
        self._text, self._at = line, 0
        self._measure_indent(0)
        while self._skip_gap():
            mark = self._text[self._at]
            if mark == "[" and self._array_line is None:
                self._arrays += 1
                self._array_line = self._line
                self._at += 1
            elif mark == "]" and self._array_line is not None:
                self._array_line = None
                self._at += 1
            elif mark == "{" or self._array_line is not None:
                yield self._take_value()
            else:
                yield Unparsed("not JSON: other text, where an object should begin"), self._line, 0, 0
                self._skip_to("\n")
        if self._array_line is not None:
            self._array_line = None
            yield Unparsed("not JSON: the file ends inside an array"), self._line, 0, 0

    def _skip_gap(self) -> bool:
        while True:
            self._move_to(_end_of(_GAP, self._text, self._at))
            if self._at < len(self._text):
                return True
            if self._array_line is None or not self._read_more():
                return False

    def _take_value(self) -> Entry:
        while True:
            try:
                value, end = _decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos <= _LONGEST_TOKEN
                if not (near_end or error.msg.startswith("Unterminated")):
                    return self._skip_bad_syntax(error.msg, error.pos)
                if len(self._text) - self._at > MAX_VALUE_CHARACTERS:
                    return self._skip_value(f"over the limit of {MAX_VALUE_CHARACTERS:,} characters")
                offset = error.pos - self._at
                if not self._read_more():
                    return self._skip_bad_syntax(error.msg, self._at + offset)
            except RecursionError:
                return self._skip_value(TOO_DEEP)
            except ValueError:
                return self._skip_value("holds a number with thousands of digits")
        entry = value, self._line, end - self._at, 0 if self._array_line is None else self._arrays
        self._move_to(end)
        return entry

    def _skip_bad_syntax(self, message: str, position: int) -> Entry:
        line = self._line + self._text.count("\n", self._at, position)
        column = position - self._text.rfind("\n", 0, position)
        cut_short = self._text[position : position + 1] in ("", "\n") or message.startswith("Unterminated")
        last_line = self._skip_lines()
        if cut_short or line > last_line:
            return Unparsed("not JSON: it ends before it is complete"), min(line, last_line), 0, 0
        problem = message.removesuffix(" at")
        return Unparsed(f"not JSON: {problem[0].lower()}{problem[1:]} at column {column}"), line, 0, 0

    def _skip_value(self, problem: str) -> Entry:
        line = self._line
        self._skip_lines()
        return Unparsed(problem), line, 0, 0

    def _skip_lines(self) -> int:
        """Drop this line and those that its layout puts in the same value. Returns the last one dropped."""
        if self._array_line == self._line:
            self._array_line = None
        closers = "}" if self._array_line else r"}\]"
        return self._skip_to(rf"\n(?=[ \t]{{0,{self._indent}}}[^ \t\n{closers}])")

    def _skip_to(self, line_break: str) -> int:
        while not (found := re.compile(line_break).search(self._text, self._at)):
            self._move_to(max(self._at, len(self._text) - 1))
            if not self._read_more():
                self._at, self._array_line = len(self._text), None
                return self._line
        self._move_to(found.end())
        return self._line - 1

    def _move_to(self, position: int) -> None:
        if newlines := self._text.count("\n", self._at, position):
            self._line += newlines
            self._measure_indent(self._text.rfind("\n", 0, position) + 1)
        self._at = position

    def _measure_indent(self, line_start: int) -> None:
        self._indent = _end_of(_INDENT, self._text, line_start) - line_start

    def _read_more(self) -> bool:
        """Doubles the unread text, so that parsing a value again and again stays linear."""
        pieces = [self._text[self._at :]]
        wanted = min(len(pieces[0]), MAX_VALUE_CHARACTERS - len(pieces[0]))
        while wanted >= 0 and (line := self._read_line(_CHUNK)):
            pieces.append(line)
            wanted -= len(line)
        if len(pieces) == 1:
            return False
        begins_line = not pieces[0] and self._text.endswith("\n")
        self._text, self._at = "".join(pieces), 0
        if begins_line:
            self._measure_indent(0)
        return True


def _decode(text: str, start: int) -> tuple[Any, int]:
    """Unlike orjson it takes what Python and JavaScript write into transcripts: NaN, and half an emoji."""
    value, end = _DECODER.raw_decode(text, start)
    if not text.isascii() and _UNDECODED.search(text, start, end):
        return Unparsed("not UTF-8; save the file as UTF-8"), end
    if _SURROGATE_ESCAPE.search(text, start, end):
        return json.loads(to_utf8(json.dumps(value, ensure_ascii=False))), end
    return value, end


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
