import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import runvitals
from runvitals.events import Action, ActionStarted


@runvitals.tool
def search(query, page=1, **extras):
    """Finds nothing."""
    return "No results."


@runvitals.tool
async def fetch(name):
    await asyncio.sleep(0)
    return f"the page about {name}, at some length"


def test_the_same_call_again_and_again_is_a_loop(monitor):
    with monitor.client.run("researcher") as run:
        for _ in range(4):
            assert search("refunds") == "No results."
        assert monitor.verdict(run.id, "loop") == "stuck_loop"


def test_new_progress_keeps_identical_calls_from_being_a_loop(monitor):
    rows = iter(range(100))
    poll = runvitals.tool("poll", progress=lambda result: next(rows))(lambda: "still importing")
    with monitor.client.run():
        for _ in range(20):
            poll()
    assert monitor.alarms() == []


def test_a_call_has_one_signature_however_it_is_spelt(monitor, sent):
    with monitor.client.run():
        search("a")
        search(page=1, query="a")
        search("a", 1, request_id="7f3a")
        search("a", 2)
    first, *same, other = [action.signature for action in sent(Action)]
    assert same == [first, first]
    assert other != first


def test_extra_positional_arguments_count_and_self_does_not(monitor, sent):
    class Counter:
        total = 0

        @runvitals.tool
        def add(self, *numbers):
            self.total += sum(numbers)

    counter = Counter()
    with monitor.client.run():
        counter.add(1, 2)
        counter.add(1, 2)
        counter.add(1, 3)
    first, second, third = [action.signature for action in sent(Action)]
    assert first == second != third


def test_the_signature_is_of_the_arguments_before_the_tool_changed_them(monitor, sent):
    drain = runvitals.tool("drain")(lambda items: items.clear())
    with monitor.client.run():
        drain([1])
        drain([2])
    assert len({action.signature for action in sent(Action)}) == 2


def test_outside_a_run_a_tool_is_only_called(monitor):
    assert search("a") == "No results."
    assert monitor.events == []


def test_frameworks_still_see_the_function():
    assert (search.__name__, search.__doc__) == ("search", "Finds nothing.")
    assert list(inspect.signature(search).parameters) == ["query", "page", "extras"]
    assert inspect.iscoroutinefunction(fetch)


def test_an_exception_passes_through_and_only_its_class_is_sent(monitor, sent):
    error = KeyError("customer 42")

    @runvitals.tool(name="lookup", timeout_s=7)
    def broken():
        raise error

    with monitor.client.run(), pytest.raises(KeyError) as raised:
        broken()
    assert raised.value is error
    assert [(action.tool, action.error_class) for action in sent(Action)] == [("lookup", "KeyError")]
    assert sent(ActionStarted)[0].timeout_s == 7


async def test_overlapping_calls_share_a_batch(monitor, sent):
    async with monitor.client.run():
        await asyncio.gather(*map(fetch, "abc"))
        await fetch("d")
    *parallel, alone = [action.batch for action in sent(Action)]
    assert len(set(parallel)) == 1
    assert None not in parallel
    assert alone is None


async def test_a_plain_callable_that_returns_a_coroutine_is_judged_by_its_result(monitor, sent):
    later = runvitals.tool("later")(lambda result: asyncio.sleep(0, result))
    async with monitor.client.run():
        assert await later("the answer that took a while to come") == "the answer that took a while to come"
        await runvitals.tool(partial(asyncio.sleep, 0))("the answer that took a while to come")
    assert [action.tool for action in sent(Action)] == ["later", "sleep"]
    assert None not in [action.result for action in sent(Action)]


def test_a_stream_is_neither_consumed_nor_taken_for_an_unchanging_result(monitor):
    lines = runvitals.tool("lines")(lambda: iter("ab"))
    with monitor.client.run() as run:
        assert [list(lines()) for _ in range(6)] == [["a", "b"]] * 6
        assert monitor.verdict(run.id, "loop") == "uncertain"


async def test_a_call_that_is_cancelled_again_and_again_is_a_loop(monitor, sent):
    hang = runvitals.tool("hang")(asyncio.Event().wait)
    async with monitor.client.run():
        for _ in range(10):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(hang(), 0.001)
    assert [(each.error_class, each.unanswered) for each in sent(Action)] == [("CancelledError", True)] * 10
    assert monitor.alarms()[0].to == "stuck_loop"


async def test_concurrent_runs_keep_their_own_calls(monitor, sent):
    async def agent(name):
        async with monitor.client.run(run_id=name):
            for page in range(3):
                await runvitals.tool(name)(fetch.__wrapped__)(page)

    await asyncio.gather(agent("left"), agent("right"))
    assert (
        sorted((each.run_id, each.tool) for each in sent(Action))
        == [("left",) * 2] * 3 + [("right",) * 2] * 3
    )


def test_a_run_is_carried_into_threads(monitor, sent):
    with monitor.client.run() as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(run.active()(search), range(40)))
    assert [action.run_id for action in sent(Action)] == [run.id] * 40


def test_a_call_in_flight_explains_silence_until_it_is_abandoned(monitor):
    run = monitor.client.run()
    call = run.call("render", {}, timeout_s=5000)
    monitor.advance(2000, heartbeats=False)
    assert monitor.verdict(run.id, "loop") == "working"
    call.abandon()
    monitor.advance(1000, heartbeats=False)
    assert monitor.verdict(run.id, "loop") == "unreachable"


def test_only_the_first_ending_of_a_call_counts(monitor, sent):
    run = monitor.client.run()
    call = run.call("read", '{"path": "/etc"}')
    call.fail("403 Forbidden", error_class="permission_lost", tokens=12)
    call.finish("fine after all")
    assert [(action.error_class, action.tokens) for action in sent(Action)] == [("permission_lost", 12)]
    assert monitor.verdict(run.id, "loop") == "blocked"


def test_user_input_starts_a_fresh_window(monitor):
    with monitor.client.run() as run:
        for _ in range(10):
            run.user_input()
            search("the weather")
    assert monitor.alarms() == []
