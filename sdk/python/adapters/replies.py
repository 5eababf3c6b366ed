"""What a model was asked and what it answered, in the same shape for every framework."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict


class Request(NamedTuple):
    """A tool call that the model asked for."""

    tool: str
    arguments: object


class Usage(TypedDict, total=False):
    """The arguments of `Run.model_call` that say what a call cost."""

    model: str | None
    provider: str | None
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


class Question(NamedTuple):
    content: object = None
    """What the prompt holds after its last reply, or a digest of that."""
    earlier_replies: int = 0
    """A conversation's grow in number. A prompt's examples do not."""

    def is_new_after(self, last: "Question") -> bool:
        """A grader that says "yes" of six different documents is not repeating itself."""
        has_grown = self.earlier_replies > last.earlier_replies
        return bool(self.content) and not has_grown and last.content not in (None, self.content)


class Reply(NamedTuple):
    usage: Usage
    text: str
    requests: Mapping[str, Request]
    """By call id."""
    reason: str | None
    """The provider's word for why it ended."""
    question: Question = Question()
