"""The guard in `create_agent`. Only this module needs the langchain package."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.types import Command

from runvitals.adapters.langgraph.scope import Scope
from runvitals.client.run import GuardStop

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_Last = ExtendedModelResponse[Any]


class GuardMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, scope_for: Callable[[RunnableConfig], Scope | None]) -> None:
        self._scope_for = scope_for

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> _Response | _Last:
        steered = self._steered(request)
        if not isinstance(steered, ModelRequest):
            return steered
        return _with_note(handler(steered), request, steered)

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Response | _Last:
        steered = self._steered(request)
        if not isinstance(steered, ModelRequest):
            return steered
        return _with_note(await handler(steered), request, steered)

    def _steered(self, request: _Request) -> _Request | _Last:
        if not (scope := self._scope_for(get_config())):
            return request
        had_stopped = scope.started().run.stopped_by_guard
        try:
            note = scope.steer(request.messages)
        except GuardStop as stop:
            if had_stopped:
                raise  # An outer graph, or a hook, has sent the agent back to work.
            last = AIMessage(str(stop), response_metadata={"stopped_by_guard": stop.verdict})
            return ExtendedModelResponse(ModelResponse([last]), Command(update={"jump_to": "end"}))
        return request.override(messages=[*request.messages, HumanMessage(note)]) if note else request


def _with_note(response: _Response, request: _Request, steered: _Request) -> _Response:
    """It stays in the state: Claude refuses a history that has lost a message which it was sent."""
    notes = steered.messages[len(request.messages) :]
    return replace(response, result=[*notes, *response.result]) if notes else response
