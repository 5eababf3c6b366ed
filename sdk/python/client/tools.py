"""The decorator that reports a function's calls."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial, wraps
from types import CoroutineType
from typing import Any, TypeVar, cast, overload

from runvitals.client.calls import Call, RetryPolicy
from runvitals.client.containment import contained
from runvitals.client.run import Run, current_run
from runvitals.client.values import Duration
from runvitals.digests import UNKNOWN
from runvitals.events import Access

F = TypeVar("F", bound=Callable[..., Any])

_PLAIN_RESULTS = frozenset({str, dict, list, int, float, bool, type(None)})
# What these hold cannot be known without consuming them.
_UNFINISHED = (Iterator, AsyncIterator, Awaitable)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    *,
    access: Access | None = None,
    retry: RetryPolicy | None = None,
    progress: Callable[[Any], object] | None = None,
    timeout_s: Duration | None = None,
) -> Callable[[F], F]: ...
def tool(
    name: Any = None,
    *,
    access: Access | None = None,
    retry: RetryPolicy | None = None,
    progress: Callable[[Any], object] | None = None,
    timeout_s: Duration | None = None,
) -> Any:
    """Report each call of a function, sync or async, to the current run. Outside a run it only calls it.

    `access` says whether it reads, sets something (`write`), or does something anew each time (`add`). If a
    guard holds a call, the function does not run, and the result is the guard's sentence for the model.
    `retry` declares how the caller retries; nothing is retried here. `progress` takes the result, and
    returns durable evidence of the task's state.
    """
    decorate = partial(_decorate, access=access, retry=retry, progress=progress, timeout_s=timeout_s)
    return decorate(name, name=None) if callable(name) else partial(decorate, name=name)


class _Within:
    """A decorated function inside a call that an adapter reports. It adds what only the decorator knows."""

    held = None

    def __init__(self, run: Run, call: Call, access: Access | None, timeout_s: Duration | None) -> None:
        self._call = call
        if access:
            run._reporter.channel.declared_access[run._agent, call.tool] = access
            if access == "read" or call._begun.access is None:  # An idempotency key has made it a write.
                call._begun = call._begun._replace(access=access)
        if timeout_s is not None:
            call._announce(timeout_s)

    def finish(self, result: object, *, progress: object) -> None:
        if progress is not None:
            self._call._progress = progress

    def fail(self, error: BaseException) -> None:
        """The adapter sees it, unless the tool catches it."""


def _decorate(
    function: F,
    name: str | None,
    access: Access | None,
    retry: RetryPolicy | None,
    progress: Callable[[Any], object] | None,
    timeout_s: Duration | None,
) -> F:
    tool_name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    bind = _binder(function)
    evidence_of = progress and contained(progress)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | _Within | None:
        run = current_run()
        if run is None:
            return None
        if reported := list(run._calls.of_a_framework.values()):
            call = next((each for each in reported if each.tool == tool_name), reported[0])
            # A helper that reads does not make the tool that calls it a read.
            return _Within(
                run, call, access if call.tool == tool_name or access == "add" else None, timeout_s
            )
        if run._guarded:
            run._before_tool()
        return run.call(
            tool_name, bind(args, kwargs), timeout_s=timeout_s, retry=retry, access=access, may_hold=True
        )

    def finish(call: Call | _Within, result: Any) -> Any:
        unread = type(result) not in _PLAIN_RESULTS and isinstance(result, _UNFINISHED)
        call.finish(UNKNOWN if unread else result, progress=evidence_of(result) if evidence_of else None)
        return result

    async def finish_later(call: Call | _Within, start: Callable[[], Awaitable[Any]]) -> Any:
        try:
            result = await start()
        except BaseException as error:
            call.fail(error)
            raise
        return finish(call, result)

    async def reported_async(*args: Any, **kwargs: Any) -> Any:
        start = partial(function, *args, **kwargs)
        if (call := begin(args, kwargs)) is None:
            return await start()
        return call.held or await finish_later(call, start)

    def reported(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        if call.held:
            return call.held
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            call.fail(error)
            raise
        return finish_later(call, lambda: result) if type(result) is CoroutineType else finish(call, result)

    return cast(F, wraps(function)(reported_async if inspect.iscoroutinefunction(function) else reported))


def _binder(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Names each argument, so that a call has one signature however it is spelt."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some built-in functions have no signature
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    skipped = 1 if names[:1] in (["self"], ["cls"]) else 0
    places = list(enumerate(names))[skipped:]

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = defaults | kwargs
        for place, name in places:
            if place < len(args):
                arguments[name] = args[place]
        if len(args) > len(names):
            arguments["*"] = args[len(names) :]
        return arguments

    return bind
