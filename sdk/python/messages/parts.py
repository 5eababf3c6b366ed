"""The one shape that every format maps onto, a sequence of parts, and the helpers that readers share."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Any, NamedTuple, TypeVar

import msgspec

from runvitals.errors import InvalidEvent
from runvitals.messages.usage import Usage

CallId = str | int | None
Block = dict[str, Any]
Shape = TypeVar("Shape")

_MISSING = re.compile(r"Object missing required field `(.*)`")
_TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")
_TYPE_NAME = re.compile(r"[A-Za-z_.-]{1,40}")
_OF_A_CALL = re.compile(r"tool|function|observation|(?<![a-z])(?:action|call|invocation)", re.IGNORECASE)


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
    provider: object = None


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


class Question(NamedTuple):
    """What a model was asked."""

    content: object = None
    """What the prompt holds after its last reply, or a digest of that."""
    earlier_replies: int = 0
    """A conversation's grow in number. A prompt's examples do not."""

    def is_new_after(self, last: "Question") -> bool:
        """A grader that says "yes" of six different documents is not repeating itself."""
        has_grown = self.earlier_replies > last.earlier_replies
        return bool(self.content) and not has_grown and last.content not in (None, self.content)


def shaped(value: object, shape: type[Shape], path: str = "") -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        path += where.removesuffix("`")
        if missing := _MISSING.fullmatch(problem):
            problem, path = "missing", f"{path}.{missing[1]}"
        raise InvalidEvent(problem[0].lower() + problem[1:], path.lstrip(".")) from None


def field(fields: dict[str, Any], name: str, shape: Any, path: str) -> Any:
    """One member, checked. It may be absent if `shape` allows None."""
    kind = type(value := fields.get(name))
    if kind is shape or (isinstance(shape, UnionType) and kind in shape.__args__):  # as nearly all are
        return value
    try:
        return shaped(value, shape, f"{path}.{name}")
    except InvalidEvent:
        if name in fields:
            raise
        raise InvalidEvent("missing", f"{path}.{name}".lstrip(".")) from None


def dig(value: object, *names: str) -> Any:
    """What lies at that path of members, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def suggests_a_call(name: object) -> bool:
    """Whether a type or role does. Such a name is short and plain, so a message may quote it."""
    return isinstance(name, str) and bool(_TYPE_NAME.fullmatch(name) and _OF_A_CALL.search(name))


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(text for _, block in numbered_blocks(content) if (text := _text(block)))


def said(content: object) -> object:
    """A prompt's text or, if it comes with a picture or a file, all of it."""
    is_text = isinstance(content, str) or all(_text(block) for _, block in numbered_blocks(content))
    return (text_of(content) if is_text else None) or content


def _text(block: Block) -> str | None:
    text = block.get("text", block.get("content", block.get("refusal")))
    is_said = block.get("type") in _TEXT_TYPES and not block.get("thought")
    return text if is_said and isinstance(text, str) else None


def numbered_blocks(content: object) -> Iterator[tuple[int, Block]]:
    blocks = content if isinstance(content, list) else [content] if isinstance(content, dict) else []
    for number, block in enumerate(blocks):
        if isinstance(block, dict | str):
            yield number, block if isinstance(block, dict) else {"text": block}
