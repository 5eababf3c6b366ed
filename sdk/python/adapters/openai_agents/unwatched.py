"""What sub-agents spend where no hook of ours sees them, as under `agent.as_tool`."""

from collections import Counter
from collections.abc import Iterator

import agents

from runvitals.adapters.openai_agents.reading import usage_of
from runvitals.adapters.replies import Usage


class UnwatchedSpend:
    """Of one turn's calls. The SDK adds every sub-agent's requests, watched or not, to their root's usage."""

    def __init__(self, usage: agents.Usage) -> None:
        self.models: list[Usage] = []
        self._usage = usage
        self._first = len(usage.request_usage_entries)
        self._reported: Counter[tuple[int | None, int | None]] = Counter()

    def leave_out(self, reported: Usage) -> None:
        self._reported[_size(reported)] += 1

    def requests(self) -> Iterator[Usage]:
        """The SDK does not say whose each was, so a model is named only if they all had the same."""
        model = self.models[0] if all(each == self.models[0] for each in self.models) else Usage()
        for request in map(usage_of, self._usage.request_usage_entries[self._first :]):
            self._reported[_size(request)] -= 1
            if self._reported[_size(request)] < 0:
                yield model | request


def _size(usage: Usage) -> tuple[int | None, int | None]:
    return usage.get("input_tokens"), usage.get("output_tokens")
