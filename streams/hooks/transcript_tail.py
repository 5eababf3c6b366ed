"""What hooks leave out, from the newest lines of the program's own transcript."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MAX_READ_BYTES = 4 << 20

_Tokens = Annotated[int, Meta(ge=0, le=10**12)]
_MARKS = (b'"usage"', b'"tokens"', b'_call_output"')


class Usage(Struct):
    """Of one answer. Input includes cached tokens, and output includes reasoning."""

    answer_id: str
    model: str | None
    input_tokens: _Tokens
    cached_tokens: _Tokens
    output_tokens: _Tokens


class Output(Struct):
    """Codex fires no hook for a call that it could not carry out, such as a patch that does not fit."""

    call_id: str
    output: Any


class Tail(Struct):
    path: bytes = b""
    offset: int = 0
    last_answer_id: str = ""
    last_output_tokens: int = 0

    def follow(self, path: str) -> None:
        """What a transcript holds when it is first seen was spent earlier, and is passed over."""
        if os.fsencode(path) != self.path:
            self.path = os.fsencode(path)
            self.offset = os.path.getsize(path) if os.path.isfile(path) else 0

    def read(self) -> tuple[list[Usage], list[Output]]:
        # An answer may be written several times, each with its usage so far.
        usages: dict[str, Usage] = {}
        outputs = []
        for line in self._new_lines():
            if any(mark in line for mark in _MARKS):
                # No program promises its transcript's format, so a line of another shape is passed over.
                with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    found = _read_line(json.loads(line))
                    if isinstance(found, Output):
                        outputs.append(found)
                    elif found and found.input_tokens:
                        usages[found.answer_id] = found
        return self._uncounted(list(usages.values())), outputs

    def _uncounted(self, usages: list[Usage]) -> list[Usage]:
        """A hook may fire in the middle of an answer, whose output then grows."""
        uncounted = []
        for usage in usages:
            if usage.answer_id != self.last_answer_id:
                uncounted.append(usage)
            elif (more := usage.output_tokens - self.last_output_tokens) > 0:
                uncounted.append(Usage(usage.answer_id, usage.model, 0, 0, more))
            else:
                continue
            self.last_answer_id, self.last_output_tokens = usage.answer_id, usage.output_tokens
        return uncounted

    def _new_lines(self) -> Iterator[bytes]:
        if not os.path.isfile(self.path):
            return
        with open(self.path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            self.offset = file.seek(min(max(self.offset, size - MAX_READ_BYTES), size))
            *lines, unfinished = file.read(MAX_READ_BYTES).split(b"\n")
            self.offset = file.tell() - len(unfinished)
        yield from lines


def _read_line(line: Any) -> Usage | Output | None:
    match line["type"]:
        case "assistant":  # Claude Code
            message, usage = line["message"], line["message"]["usage"]
            cached = usage.get("cache_read_input_tokens") or 0
            read = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
            found = message["id"], message.get("model"), read, cached, usage["output_tokens"]
        case "token_usage_record":  # Codex
            record, usage = line["payload"], line["payload"]["usage"]
            counts = usage["input_tokens"], usage["cached_input_tokens"], usage["output_tokens"]
            found = record["response_id"], record.get("model"), *counts
        case "gemini":
            tokens = line["tokens"]
            written = tokens["output"] + (tokens.get("thoughts") or 0)
            found = line["id"], line.get("model"), tokens["input"], tokens.get("cached") or 0, written
        case "response_item":
            return msgspec.convert(line["payload"], Output)
        case _:
            return None
    return msgspec.convert(dict(zip(Usage.__struct_fields__, found, strict=True)), Usage)
