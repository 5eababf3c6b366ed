"""Reading a TOML file of settings, so that each error names the key at fault."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeVar

import msgspec

from runvitals.errors import RunvitalsError

_Settings = TypeVar("_Settings")
_NOT_UTF_8 = "not UTF-8 text; save it as UTF-8"


class InvalidSettings(RunvitalsError):
    """The message names the key at fault, and quotes no value, which could be a secret."""


def read_settings(path: str | PathLike[str], max_characters: int) -> str:
    """The text of a file, or just enough of one that is too long for `parse_settings` to refuse it."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(max_characters + 1)
    except UnicodeDecodeError:
        raise InvalidSettings(f"{path}: {_NOT_UTF_8}") from None
    except OSError as error:
        raise InvalidSettings(f"cannot read {path}: {error.strerror}") from None


def parse_settings(
    text: str, place: str, max_characters: int, build: Callable[[dict[str, Any]], _Settings]
) -> _Settings:
    """`place` begins each error message."""
    import tomllib  # here, like difflib, because a hook starts faster without

    try:
        if len(text) > max_characters:
            raise InvalidSettings(f"over the limit of {max_characters} characters")
        if "\0" in text:
            raise InvalidSettings(_NOT_UTF_8)
        return build(tomllib.loads(text))
    except (InvalidSettings, tomllib.TOMLDecodeError) as error:
        raise InvalidSettings(f"{place}: {error}") from None
    except RecursionError:
        raise InvalidSettings(f"{place}: nested too deeply") from None


def least_characters(value: Any) -> int:
    """No TOML file that holds this value is shorter."""
    if isinstance(value, Mapping):
        return sum(len(key) + 1 + least_characters(inner) for key, inner in value.items())
    if isinstance(value, list):
        return 2 + sum(map(least_characters, value))
    return len(value) + 2 if isinstance(value, str) else 1


def as_table(value: Any, prefix: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidSettings(f"{prefix.rstrip('.')}: expected a table")
    return value


def check_keys(table: Any, known: Iterable[str], prefix: str) -> None:
    known = list(known)
    for key in as_table(table, prefix):
        if key not in known:
            raise InvalidSettings(f"{prefix}{key}: unknown key; {hint(key, known)}")


def hint(word: str, known: Iterable[str]) -> str:
    import difflib

    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.7)
    return f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"


def converted(table: Mapping[str, Any], kind: type[_Settings], prefix: str) -> _Settings:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise InvalidSettings(f"{prefix}{key.rstrip('`')}: {problem[0].lower()}{problem[1:]}") from None
