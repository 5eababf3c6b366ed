"""One text for one value, in any language: RFC 8785, widened to take whatever a tool returns."""

import json
import math
from collections.abc import Callable
from functools import partial
from json.encoder import encode_basestring as _quote
from typing import Any

from runvitals.digests.plain import Opaque, size_of, to_plain

MAX_DEPTH = 100
MAX_VALUES = 250_000
MAX_CHARACTERS = 64_000_000
MAX_STEP_CHARACTERS = 16_000_000
_MAX_DECIMAL_BITS = 2048

FieldFilter = Callable[[str, Any], bool]
Tidy = Callable[[dict[str, Any]], dict[str, Any]]


def canonical_json(value: object, omit: FieldFilter | None = None) -> str:
    """Never raises. `omit(name, value)` picks fields to leave out, at any depth."""
    return _Writer(None if omit is None else partial(_without, omit)).write(value)


def canonical_json_v1(value: object) -> str:
    """As version 1 writes it, without an object's slots. Stored receipts have fingerprints of that."""
    return _WriterV1(None).write(value)


def faithful_json(value: object, tidy: Tidy) -> str | None:
    """Canonical JSON with each object tidied, or None if it would not show the whole value."""
    try:
        return _FaithfulWriter(tidy).write(value)
    except _Hidden:
        return None


def parse_container(text: str) -> Any:
    """The object or array that `text` spells, or else `text` itself."""
    if len(text) > MAX_STEP_CHARACTERS or not text.lstrip(" \t\r\n").startswith(("{", "[")):
        return text
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text


def to_utf8(text: str) -> bytes:
    """Lone surrogates become U+FFFD, as they do when JavaScript encodes a string."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class _Writer:
    """Counts what it writes, because shared references can make a small value expand without end."""

    __slots__ = ("_ancestors", "_characters", "_tidy", "_values")
    _max_characters = MAX_CHARACTERS
    _reads_slots = True

    def __init__(self, tidy: Tidy | None) -> None:
        self._tidy = tidy
        self._ancestors: list[int] = []
        self._values = 0
        self._characters = 0

    def write(self, value: Any) -> str:
        kind = type(value)
        if kind is str:
            self._characters += len(value)
            return _quote(value) if self._characters <= self._max_characters else self._stand_in("<cut>")
        if kind is int:
            # Decimal conversion is quadratic, and Python refuses it for long numbers.
            return str(value) if value.bit_length() <= _MAX_DECIMAL_BITS else self.write(hex(value))
        if kind is float:
            return _number(value)
        if kind is bool:
            return "true" if value else "false"
        if value is None:
            return "null"
        return self._stand_in(value) if kind is Opaque else self._nested(value)

    def _stand_in(self, text: str) -> str:
        return _quote(text)

    def _nested(self, value: Any) -> str:
        ancestors = self._ancestors
        if id(value) in ancestors:
            return '"<cycle>"'
        if len(ancestors) >= MAX_DEPTH or self._values > MAX_VALUES:
            return self._stand_in("<cut>")
        ancestors.append(id(value))
        try:
            return self._container(value)
        except Exception:  # A user's object may raise anything, or change while it is read.
            return self._stand_in(f"<{type(value).__name__}>")
        finally:
            ancestors.pop()

    def _container(self, value: Any) -> str:
        kind = type(value)
        if kind not in (dict, list, set):
            return self.write(to_plain(value, self._reads_slots))
        self._values += len(value)
        if kind is dict:
            return self._object(value)
        items = [self.write(item) for item in value]
        return f"[{','.join(sorted(items, key=_utf16) if kind is set else items)}]"

    def _object(self, fields: dict[Any, Any]) -> str:
        try:
            all_names = "".join(fields)
        except TypeError:
            return self._object({self._name(key): value for key, value in fields.items()})
        self._characters += len(all_names)
        if self._tidy:
            fields = self._tidy(fields)
        names = sorted(fields, key=None if all_names.isascii() else _utf16)
        members = [f"{_quote(name)}:{self.write(fields[name])}" for name in names]
        return f"{{{','.join(members)}}}"

    def _name(self, key: object) -> str:
        return key if isinstance(key, str) else self.write(key)


class _WriterV1(_Writer):
    __slots__ = ()
    _reads_slots = False


class _Hidden(Exception):
    pass


class _FaithfulWriter(_Writer):
    """Gives up at the first thing that it cannot show, and before it copies anything too large."""

    __slots__ = ()
    _max_characters = MAX_STEP_CHARACTERS

    def _stand_in(self, text: str) -> str:
        raise _Hidden

    def _container(self, value: Any) -> str:
        size = len(value) if type(value) in (dict, list) else size_of(value)
        if self._values + size > MAX_VALUES:
            raise _Hidden
        return _Writer._container(self, value)


def _without(omit: FieldFilter, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not omit(name, value)}


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


def _number(value: float) -> str:
    """As ECMAScript prints it. Both languages pick the same digits, but not the same notation."""
    if not math.isfinite(value):
        return '"NaN"' if math.isnan(value) else '"Infinity"' if value > 0 else '"-Infinity"'
    mantissa, _, exponent = repr(value).partition("e")
    if not exponent:
        return mantissa.removesuffix(".0") if value else "0"
    power = int(exponent)
    if not -7 < power < 21:
        return f"{mantissa}e{power:+d}"
    sign, digits = "-" * (value < 0), mantissa.lstrip("-").replace(".", "")
    return sign + (digits.ljust(power + 1, "0") if power > 0 else "0." + "0" * (-power - 1) + digits)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
