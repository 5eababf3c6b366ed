"""One call of a model, gathered from the pieces that a transcript tells it in."""

import re
from collections.abc import Callable

from runvitals.digests import Digester
from runvitals.events import ModelCall
from runvitals.prices import price_usd
from runvitals.streams.sources.parts import Answer
from runvitals.streams.sources.usage import Usage

_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.){1,2}[a-z][\w-]+(?::\d+)?")


class ModelTurn:
    def __init__(self, event: ModelCall, model: object) -> None:
        self.event = event
        self.model = model
        self.usage: Usage | None = None
        self.called_a_tool = False
        self._texts: list[str] = []

    def add(self, answer: Answer) -> None:
        self.model = answer.model or self.model
        self.event.error_class = answer.error_class
        if answer.text and self._texts[-1:] != [answer.text]:
            self._texts.append(answer.text)
        if answer.usage and (self.usage is None or _total(answer.usage) >= _total(self.usage)):
            self.usage = answer.usage

    def complete(self, digester: Digester, shorten: Callable[[str], str]) -> None:
        event, usage = self.event, self.usage
        event.model = shorten(self.model) if isinstance(self.model, str) else None
        if event.error_class:
            event.error_class = shorten(event.error_class)
        elif not self.called_a_tool:
            event.reply = digester.reply("\n".join(self._texts))
        if usage is None:
            return
        event.input_tokens, event.output_tokens = usage.input, usage.output
        event.cached_tokens, event.cost_usd = usage.cached or None, usage.cost_usd
        if usage.cost_usd is None and usage.output is not None:
            event.cost_usd = price_usd(
                event.model,
                input_tokens=usage.input,
                cached_tokens=usage.cached,
                cache_write_tokens=usage.written,
                output_tokens=usage.output,
                provider="aws" if _BEDROCK_ID.fullmatch(event.model or "") else None,
                at=event.ts,
            )


def _total(usage: Usage) -> int:
    return usage.input + (usage.output or 0)
