"""The client's one way to read and pass time, and to let one coroutine serve sync and async callers."""

import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def sleep_async(self, seconds: float) -> None:
        import asyncio  # Slow to import, and a caller that awaits has it already.

        await asyncio.sleep(seconds)


class Blocking:
    """Nothing here suspends, so `complete` needs no event loop."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        result = function(*arguments)
        return _await_apart(result) if inspect.isawaitable(result) else result

    async def sleep(self, seconds: float) -> None:
        self._clock.sleep(seconds)


class Awaiting(Blocking):
    """Keeps the event loop free: a blocking function runs in a thread."""

    async def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        import asyncio  # Slow to import, and a caller that awaits has it already.

        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        result = await asyncio.to_thread(function, *arguments)
        return await result if inspect.isawaitable(result) else result

    async def sleep(self, seconds: float) -> None:
        await self._clock.sleep_async(seconds)


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a `Blocking`."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call was suspended")


def _await_apart(awaitable: Awaitable[T]) -> T:
    """In a thread of its own, since this one may be running a loop already."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, asyncio.wait_for(awaitable, None)).result()
