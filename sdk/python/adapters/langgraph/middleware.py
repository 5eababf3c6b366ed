"""The guard in `create_agent`. Only this module needs the langchain package."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_config
from langgraph.types import Command

from runvitals.adapters.langgraph.steering import ScopeFinder
from runvitals.client.guarded import GuardStop

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_Last = ExtendedModelResponse[Any]


class GuardMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, scope_for: ScopeFinder) -> None:
        self._scope_for = scope_for

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> _Response | _Last:
        steered = self._steered(request)
        return handler(steered) if isinstance(steered, ModelRequest) else steered

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Response | _Last:
        steered = self._steered(request)
        return await handler(steered) if isinstance(steered, ModelRequest) else steered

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
