"""The one shape that every transcript format maps onto: a conversation as a sequence of parts."""

from collections.abc import Iterator
from typing import NamedTuple

from runvitals.adapters.reasons import cause_of_reason
from runvitals.streams.sources.usage import Usage

CallId = str | int | None

_PLAIN_ENDS = dict.fromkeys(("end_turn", "stop", "completed"), "natural") | {
    "stop_sequence": "stop_condition",
    "failed": "model_error",
}


class Prompt(NamedTuple):
    """What a person said or, if `automatic`, a program in their place."""

    content: object
    automatic: bool = False


class Answer(NamedTuple):
    """One call of a model. Answers in a row with one `id` are its pieces, each with the usage so far."""

    text: str = ""
    id: CallId = None
    model: object = None
    usage: Usage | None = None
    stop_reason: object = None
    error_class: str | None = None


class Call(NamedTuple):
    """A tool call of the latest answer, or of an unrecorded one if a result has come since."""

    id: CallId
    tool: str
    arguments: object


class Result(NamedTuple):
    id: CallId
    content: object
    error: bool | str | None = None
    """A flag, an error class, or None to tell from the content."""
    tool: object = None
    """Finds the call where there are no ids."""


class Stop(NamedTuple):
    cause: str | None
    detail: str | None = None


class Unread(NamedTuple):
    """It looks like a call or its result, and no mapping knows it."""

    what: str


Part = Prompt | Answer | Usage | Call | Result | Stop | Unread
Parts = Iterator[Part]


def stop_for(reason: object) -> Stop | None:
    """If a provider's finish reason is one that ends the agent's loop."""
    if not isinstance(reason, str):
        return None
    cause = cause_of_reason(reason) or _PLAIN_ENDS.get(reason.lower())
    return Stop(cause, reason) if cause else None
