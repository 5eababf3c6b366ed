"""Counts what a body holds before it is parsed: two bytes of it can take a hundred of memory."""

from functools import cache
from typing import Any

from runvitals.streams.otlp.spans import TooLarge

MAX_SPANS = 50_000
MAX_VALUES = 1_500_000
"""An attribute takes about four."""

_CHUNK = 1 << 18
_LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_DEPTH = 100  # as protobuf's parser has it
_SPAN = "opentelemetry.proto.trace.v1.Span"


def check_json(body: bytes) -> None:
    """Every value follows a comma or a bracket that is outside any string."""
    if len(body) <= MAX_VALUES:
        return
    values, in_string, escape = 0, 0, b""
    for start in range(0, len(body), _CHUNK):
        chunk = (escape + body[start : start + _CHUNK]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        values += sum(map(b"".join(pieces[in_string::2]).count, b",{["))
        in_string = (in_string + len(pieces) - 1) % 2
        if values > MAX_VALUES:
            raise TooLarge(MAX_VALUES, "values")


def check_protobuf(body: bytes, descriptor: Any) -> None:
    """Walks the fields, and leaves it to the parser to refuse what is malformed."""
    if len(body) <= MAX_VALUES:
        return
    values = spans = at = 0
    open_messages = [(len(body), descriptor)]
    while 0 < len(open_messages) <= _MAX_DEPTH:
        end, message = open_messages[-1]
        if at >= min(end, len(body)):
            open_messages.pop()
            continue
        tag, at = _varint(body, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _LENGTH_DELIMITED:
            length, at = _varint(body, at)
            if inner := _messages_in(message).get(number):
                open_messages.append((at + length, inner))
                spans += inner.full_name == _SPAN
            else:
                at += length
        elif wire_type == 0:
            _, at = _varint(body, at)
        else:
            at += _FIXED_WIDTHS.get(wire_type, 0)
        values += 1
        if spans > MAX_SPANS:
            raise TooLarge(MAX_SPANS, "spans")
        if values > MAX_VALUES:
            raise TooLarge(MAX_VALUES, "values")
    if open_messages:
        raise TooLarge(_MAX_DEPTH, "levels of nesting")


@cache
def _messages_in(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields}


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in body[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    return value, at + shift // 7
