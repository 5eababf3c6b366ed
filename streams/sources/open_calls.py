"""The tool calls of one run that await their results."""

from collections import deque
from typing import NamedTuple

from runvitals.digests import BegunCall
from runvitals.events import ActionStarted
from runvitals.refusals import UNKNOWN_TOOL
from runvitals.streams.sources.parts import CallId, Result


class OpenCall(NamedTuple):
    begun: BegunCall
    batch: int
    started: ActionStarted | None

    def unnamed(self) -> "OpenCall":
        """For a tool that turned out not to exist."""
        if self.started:
            self.started.tool = UNKNOWN_TOOL
        return self._replace(begun=self.begun._replace(tool=UNKNOWN_TOOL))


class OpenCalls:
    def __init__(self) -> None:
        self._by_id: dict[CallId, deque[OpenCall]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def all_have_ids(self) -> bool:
        return None not in self._by_id

    def add(self, given_id: CallId, call: OpenCall) -> None:
        self._by_id.setdefault(given_id, deque()).append(call)

    def take(self, result: Result) -> OpenCall | None:
        """The call with the result's id or, where either lacks one, the earliest of its tool."""
        given_id = result.id
        if given_id not in self._by_id:
            given_id = next(iter(self._by_id), None) if given_id is None else None
        if not (calls := self._by_id.get(given_id)):
            return None
        call = next((one for one in calls if result.tool in (None, one.begun.tool)), calls[0])
        calls.remove(call)
        if not calls:
            del self._by_id[given_id]
        return call

    def take_all(self) -> list[OpenCall]:
        taken, self._by_id = self._by_id, {}
        return [call for calls in taken.values() for call in calls]
