"""What hooks leave out, from the newest lines of the program's own transcript.

The importers' readers make sense of those. Each is imported only when there is a line for it.
"""

import json
import os
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from runvitals.streams.importing.hooks.programs import as_name

if TYPE_CHECKING:
    from runvitals.messages.usage import Usage

MAX_READ_BYTES = 4 << 20

_MARKS = (b'"usage"', b'"tokens"', b'_call_output"')
# No program promises its transcript's format, so a line of another shape is passed over.
_OF_ANOTHER_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class TranscriptTail(Struct):
    path: bytes = b""
    offset: int = 0
    last_answer_id: str = ""
    last_output_tokens: int = 0

    def follow(self, path: str) -> None:
        """What a transcript holds when it is first seen was spent earlier, and is passed over."""
        if os.fsencode(path) != self.path:
            self.path = os.fsencode(path)
            self.offset = os.path.getsize(path) if os.path.isfile(path) else 0

    def read(self) -> list[Any]:
        if not os.path.isfile(self.path):
            return []
        with open(self.path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            self.offset = file.seek(min(max(self.offset, size - MAX_READ_BYTES), size))
            *lines, unfinished = file.read(MAX_READ_BYTES).split(b"\n")
            self.offset = file.tell() - len(unfinished)
        values = []
        for line in lines:
            with suppress(*_OF_ANOTHER_SHAPE):
                values += [json.loads(line)] if any(mark in line for mark in _MARKS) else []
        return values

    def uncounted(self, lines: list[Any], offset: int) -> Iterator[tuple[str | None, "Usage", float | None]]:
        """Each answer's model, usage and cost, in the lines that were read from that offset."""
        if not lines:
            return
        from runvitals.messages.usage import Usage
        from runvitals.streams.importing.hooks.prices import price_usd, rates_of
        from runvitals.streams.importing.sessions.usage import answer_in

        answers = {}
        for line in lines:
            with suppress(*_OF_ANOTHER_SHAPE):
                answer_id, model, usage = answer_in(line)
                if isinstance(answer_id, str) and usage and usage.input:
                    answers[as_name(answer_id)] = as_name(model) if isinstance(model, str) else "", usage
        rates = {key: rates_of(model, usage.tier) if model else [] for key, (model, usage) in answers.items()}
        if None in rates.values():
            self.offset = offset
            return
        for answer_id, (model, usage) in answers.items():
            output, added = usage.output or 0, usage
            if answer_id == self.last_answer_id:  # A hook fired amid the answer, whose output then grew.
                if output <= self.last_output_tokens:
                    continue
                added = Usage(input=0, output=output - self.last_output_tokens)
            self.last_answer_id, self.last_output_tokens = answer_id, output
            yield model or None, added, price_usd(rates[answer_id] or [], usage, added)


def outputs_in(lines: list[Any], open_calls: Container[str]) -> Iterator[tuple[str, object]]:
    """Codex fires no hook for a call that it could not carry out, such as a patch that does not fit."""
    for line in lines:
        with suppress(*_OF_ANOTHER_SHAPE):
            if (item := line["payload"])["call_id"] in open_calls:
                yield item["call_id"], item["output"]
