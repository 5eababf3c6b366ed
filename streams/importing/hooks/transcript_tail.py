"""What hooks leave out, from the newest lines of the program's own transcript.

The importers' readers make sense of those. Each is imported only when there is a line for it.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from runvitals.streams.importing.hooks.programs import as_name

if TYPE_CHECKING:
    from runvitals.messages.parts import Call, Result
    from runvitals.messages.usage import Usage

MAX_READ_BYTES = 4 << 20

_MARKS = (b'"usage"', b'"tokens"', b'"call_id"', b'"McpToolCall"')
# No program promises its transcript's format, so a line of another shape is passed over.
_OF_ANOTHER_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Spent(Struct):
    """What one answer used."""

    id: str
    model: str | None
    usage: "Usage"
    cost_usd: float | None = None
    is_new: bool = True


_Told = tuple[float | None, "Spent | Call | Result"]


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

    def read(self) -> list[_Told]:
        """In order, with Codex's times. While a price is being looked up, all of it is left for later."""
        told: dict[object, _Told] = {}
        offset = self.offset
        for number, line in enumerate(self._new_lines()):
            with suppress(*_OF_ANOTHER_SHAPE):
                if any(mark in line for mark in _MARKS):
                    told.update(_read_line(json.loads(line), number))
        answers = [one for _, one in told.values() if isinstance(one, Spent)]
        if not self._count(answers):
            self.offset = offset
            return []
        return [(at, one) for at, one in told.values() if not isinstance(one, Spent) or one.is_new]

    def _new_lines(self) -> list[bytes]:
        if not os.path.isfile(self.path):
            return []
        with open(self.path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            self.offset = file.seek(min(max(self.offset, size - MAX_READ_BYTES), size))
            *lines, unfinished = file.read(MAX_READ_BYTES).split(b"\n")
            self.offset = file.tell() - len(unfinished)
        return lines

    def _count(self, answers: list[Spent]) -> bool:
        """Leaves in each answer what is not yet counted, and prices it. False if the rates are to come."""
        if not answers:
            return True
        from runvitals.messages.usage import Usage, cost_by
        from runvitals.streams.importing.hooks.prices import rates_of

        rates = [rates_of(one.model, one.usage.tier) if one.model else [] for one in answers]
        if None in rates:
            return False
        for answer, by_size in zip(answers, rates, strict=True):
            whole, output = answer.usage, answer.usage.output or 0
            if answer.id == self.last_answer_id:  # A hook fired amid the answer, whose output then grew.
                answer.usage = Usage(input=0, output=output - self.last_output_tokens)
                answer.is_new = output > self.last_output_tokens
            if answer.is_new:
                answer.cost_usd = cost_by(by_size or [], whole, answer.usage)
                self.last_answer_id, self.last_output_tokens = answer.id, output
        return True


def _read_line(line: Any, number: int) -> Iterator[tuple[object, _Told]]:
    """Under keys, so that a later piece of an answer replaces an earlier one."""
    from runvitals.streams.importing.sessions.usage import answer_in

    payload = line.get("payload")
    at = datetime.fromisoformat(line["timestamp"]).timestamp() if payload and "timestamp" in line else None
    answer_id, model, usage = answer_in(line)
    if isinstance(answer_id, str) and usage and usage.input:
        name = as_name(model) if isinstance(model, str) else None
        yield answer_id, (at, Spent(as_name(answer_id), name, usage))
    elif payload:
        from runvitals.streams.importing.sessions.codex_calls import unhooked_parts

        yield from (((number, place), (at, part)) for place, part in enumerate(unhooked_parts(payload)))
