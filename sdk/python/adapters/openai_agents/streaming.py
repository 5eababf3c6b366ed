"""Reports the end of a streamed run, which goes on in a task of the SDK's whether or not anyone reads it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from agents import InputGuardrailTripwireTriggered, MaxTurnsExceeded, RunResultStreaming, StreamEvent

from runvitals.adapters.openai_agents.watch import Watch
from runvitals.client.containment import contained

_followers: set[asyncio.Task[None]] = set()


@contained
def follow(watch: Watch, result: RunResultStreaming) -> None:
    loop_task, stream_events = result.run_loop_task, result.stream_events
    if loop_task is None:
        return
    follower = asyncio.create_task(_report_end(watch, result, loop_task))
    _followers.add(follower)  # The event loop holds a task only weakly.
    follower.add_done_callback(_followers.discard)

    async def stream_then_report() -> AsyncGenerator[StreamEvent, None]:
        """A program that exits as the stream ends would otherwise cancel the outcome check."""
        try:
            async with aclosing(cast(AsyncGenerator[StreamEvent, None], stream_events())) as events:
                async for event in events:
                    yield event
        finally:
            if loop_task.done():
                await asyncio.wait([follower])

    vars(result)["stream_events"] = stream_then_report


async def _report_end(watch: Watch, result: RunResultStreaming, loop_task: asyncio.Task[object]) -> None:
    try:
        await asyncio.wait([loop_task])
    except asyncio.CancelledError as error:
        watch.stop_on(error)
        raise
    if failure := _failure(result, loop_task):
        watch.stop_on(failure)
    elif ending := watch.conclude(result):
        await watch.segment.run.stop_async(**ending)


@contained
def _failure(result: RunResultStreaming, loop_task: asyncio.Task[object]) -> BaseException | None:
    """The SDK raises some errors only in the reader of the stream."""
    if error := result.run_loop_exception:
        return error
    for guardrail in result.input_guardrail_results:
        if guardrail.output.tripwire_triggered:
            return InputGuardrailTripwireTriggered(guardrail)
    if result.max_turns is not None and result.current_turn > result.max_turns:
        return MaxTurnsExceeded("")
    return asyncio.CancelledError() if loop_task.cancelled() else None
