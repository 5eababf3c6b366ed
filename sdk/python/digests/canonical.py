"""One text for one value, in any language: RFC 8785, widened to take whatever a tool returns."""

import base64
import dataclasses
import json
import math
import re
from array import array
from collections import deque
from collections.abc import Callable, Mapping
from datetime import date, time
from enum import Enum
from json.encoder import encode_basestring as _quote
from types import MemberDescriptorType
from typing import Any

import msgspec

MAX_DEPTH = 100
MAX_VALUES = 250_000
MAX_CHARACTERS = 64_000_000
MAX_STEP_CHARACTERS = 16_000_000
_MAX_DECIMAL_BITS = 2048
# pydantic, NumPy and pandas. Their repr leaves out the middle of long data.
_EXPORTERS = ("model_dump", "tolist", "to_dict")
_SIZED = (Mapping, list, tuple, deque, set, frozenset, array)
_BYTES_PER_VALUE = 48
"""So that the most values allowed are, in base64, the most characters allowed."""
# As in `Page(response=<Response [200]>)` and `Page(rows=[...])`. An enum's `<Colour.RED: 1>` hides nothing.
_HIDES_A_PART = re.compile(r"(?:[=(\[]|[,:] )(?:<[A-Za-z_][^<>:]{0,200}>|\.\.\.)[,)\]}]")

Tidy = Callable[[dict[str, Any]], dict[str, Any]]


class _Hidden(Exception):
    pass


def canonical_json(value: object) -> str:
    """Never raises."""
    return _Writer().write(value)


def canonical_json_v1(value: object) -> str:
    """As version 1 writes it, without an object's slots. Stored receipts have fingerprints of that."""
    return _Writer(reads_slots=False).write(value)


def faithful_json(value: object, tidy: Tidy) -> str | None:
    """Canonical JSON with each object tidied, or None if it would not show the whole value."""
    try:
        return _Writer(tidy).write(value)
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


def tidied_json(text: str, tidy: Tidy) -> tuple[Any, str] | None:
    """What `parse_container` and `faithful_json` give, several times sooner, for all but unusual JSON."""
    if len(text) > MAX_VALUES or not text.startswith(("{", "[")):
        return None
    try:
        value = json.loads(text, object_hook=tidy, parse_float=_plain_float, parse_constant=_refuse_constant)
        written = msgspec.json.encode(value, order="sorted").decode()
    except (ValueError, RecursionError):
        return None
    if not written.isascii() and max(written) > "\uffff":  # such keys sort otherwise
        return None
    may_be_deep = text.count("[") + text.count("{") >= MAX_DEPTH
    is_deep = may_be_deep and "\n" + " " * MAX_DEPTH in msgspec.json.format(written, indent=1)
    return None if is_deep else (value, written)


def _plain_float(text: str) -> float:
    """One that msgspec writes as ECMAScript does."""
    number = float(text)
    if number and not 1e-4 < abs(number) < 1e15:
        raise ValueError
    return int(number) if number.is_integer() else number


def to_utf8(text: str) -> bytes:
    """Lone surrogates become U+FFFD, as they do when JavaScript encodes a string."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class _Writer:
    """Counts what it writes, because shared references can make a small value expand without end."""

    __slots__ = ("_ancestors", "_characters", "_max_characters", "_reads_slots", "_tidy", "_values")

    def __init__(self, tidy: Tidy | None = None, reads_slots: bool = True) -> None:
        """With `tidy` it gives up at the first thing that it cannot show, and before it copies too much."""
        self._tidy = tidy
        self._reads_slots = reads_slots
        self._max_characters = MAX_STEP_CHARACTERS if tidy else MAX_CHARACTERS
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
        return self._stand_in(value) if kind is _Opaque else self._nested(value)

    def _stand_in(self, text: str) -> str:
        if self._tidy:
            raise _Hidden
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
        if self._tidy and self._values + _size_of(value) > MAX_VALUES:
            raise _Hidden
        if kind not in (dict, list, set):
            return self.write(_to_plain(value, self._reads_slots))
        self._values += len(value)
        if kind is dict:
            return self._object(value)
        items = [self.write(item) for item in value]
        return f"[{','.join(sorted(items, key=utf16) if kind is set else items)}]"

    def _object(self, fields: dict[Any, Any]) -> str:
        try:
            all_names = "".join(fields)
        except TypeError:
            return self._object({self._name(key): value for key, value in fields.items()})
        self._characters += len(all_names)
        if self._tidy:
            fields = self._tidy(fields)
        names = sorted(fields, key=None if all_names.isascii() else utf16)
        members = [f"{_quote(name)}:{self.write(fields[name])}" for name in names]
        return f"{{{','.join(members)}}}"

    def _name(self, key: object) -> str:
        return key if isinstance(key, str) else self.write(key)


def utf16(text: str) -> bytes:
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


class _Opaque(str):
    """Text that stands for an object, and may be the same for objects that differ."""

    __slots__ = ()


def _size_of(value: Any) -> int:
    """About how many values `_to_plain` would make, found without making them."""
    if type(value) in (dict, list) or isinstance(value, _SIZED):  # the first test is the quicker
        return len(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return len(value) // _BYTES_PER_VALUE
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    return math.prod(shape) if isinstance(shape, tuple) else 0


def _to_plain(value: Any, reads_slots: bool) -> Any:
    """One level of conversion to a scalar, dict, list or set. It never consumes an iterator."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(bytes(value)).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, set | frozenset):
        return set(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return _describe(value, reads_slots)


def _describe(value: Any, reads_slots: bool) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    for method in _EXPORTERS:
        if hasattr(kind, method):
            return getattr(value, method)()
    text = str(value)
    if not text.startswith("<"):
        return _Opaque(text) if text.endswith(")") and _HIDES_A_PART.search(text) else text
    if " at 0x" in text:  # An address says nothing of the content.
        attributes = (_slots(value) if reads_slots else {}) | dict(getattr(value, "__dict__", ()))
        return attributes or _Opaque(f"<{kind.__name__}>")
    is_markup = "</" in text or text.endswith("/>")
    return _Opaque(text) if text.endswith(">") and not is_markup else text  # like `<Response [200]>`


def _slots(value: Any) -> dict[str, Any]:
    slots = (
        name
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and hasattr(value, name)
    )
    return {name: getattr(value, name) for name in slots}
