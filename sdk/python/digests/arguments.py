"""What a call's arguments tell about its result. They come as canonical JSON."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from runvitals.digests.noise import COMMAND_FIELDS
from runvitals.digests.output import SHORT, SPACE, strings_in
from runvitals.digests.words import without_quotes, words_in

_SEARCH = re.compile(r"(?:^|[|&;\n]) {0,8}(?:find|grep|rg|ls|which|locate) ([^|&;\n]*)$")
_WRITES = re.compile(r"(?<!2)>|-delete|-exec")
_TELLING_LINE = 12
_LINES_COMPARED = 8
_PHRASES = 64
_CHARACTERS_READ = 20_000


def is_search_command(arguments: str) -> bool:
    """A shell search that prints nothing has found nothing, while most commands are silent on success."""
    if len(arguments) > SHORT:
        return False
    searches = (
        _SEARCH.search(without_quotes(text).strip(SPACE)) for text in strings_in(json.loads(arguments))
    )
    return any(search and not _WRITES.search(search[1]) for search in searches)


def is_echoed(arguments: str, result: str) -> bool:
    """Whether the result shows most of the last lines that the call wrote, as an editor's does."""
    if "\\n" not in arguments:
        return False
    texts = (text for text in strings_in(json.loads(arguments)) if "\n" in text)
    lines = (line.strip(SPACE) for text in texts for line in text.split("\n"))
    telling = [line[:SHORT] for line in lines if len(line) >= _TELLING_LINE][-_LINES_COMPARED:]
    shown = sum(line in result for line in telling)
    return shown >= 2 and 2 * shown > len(telling)


def without_supplied(text: str, arguments: str) -> str:
    """The words of `text`, less those that only repeat an argument."""
    phrases = (" ".join(words_in(phrase)) for phrase in islice(_phrases(json.loads(arguments)), _PHRASES))
    left = f" {' '.join(words_in(text))} "
    for phrase in sorted(filter(None, phrases), key=len, reverse=True):
        left = left.replace(f" {phrase} ", " ")
    return left.strip(" ")


def not_supplied(names: list[str], arguments: str) -> list[str]:
    """The names that share no word with the arguments. Unknown arguments may have held any of them."""
    if not names or arguments == "null":
        return []
    supplied = set(words_in(" ".join(strings_in(json.loads(arguments)))[:_CHARACTERS_READ]))
    return [name for name in names if supplied.isdisjoint(words_in(name))]


def _phrases(value: Any, is_command: bool = False) -> Iterator[str]:
    """Prose counts only as a whole, since any message may share a word with it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _phrases(member, name in COMMAND_FIELDS)
    elif isinstance(value, list):
        for member in value:
            yield from _phrases(member, is_command)
    elif isinstance(value, str) and len(value) <= SHORT:
        yield from value.split(" ") if is_command else [value]
    elif type(value) is int and abs(value) < 2**53:
        yield str(value)
