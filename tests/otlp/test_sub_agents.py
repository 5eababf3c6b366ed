"""Each agent of a trace is judged by itself, though its span comes after its calls."""

import itertools

import pytest

from runvitals.events import RunStarted, RunStopped
from tests.support.spans import (
    agent,
    alarms,
    as_they_end,
    at_once,
    by_end,
    in_batches,
    in_turn,
    judged,
    of_type,
    span,
    tool,
)

ROOT = agent(0, 200)


def by_two_servers_in_batches(*spans):
    ended = by_end(spans)
    return in_turn(*(ended[first : first + 4] for first in range(0, len(ended), 4)))


def sub_agent(start, queries, *, in_steps, every_s=10, name=None):
    """Its span, and its calls: directly under it, or each in a step."""
    own = agent(start, start + every_s * len(queries), ROOT, {"gen_ai.agent.name": name})
    spans = [own]
    for number, query in enumerate(queries):
        at = start + every_s * number
        step = span(at + 0.1, at + 0.9, own) if in_steps else own
        call = tool(
            at + 0.2, step, query, f"a long answer about {query}", attributes={"gen_ai.agent.name": name}
        )
        spans += [call, step] if in_steps else [call]
    return spans


@pytest.mark.parametrize(
    ("convert", "in_steps", "apart_s"),
    [
        case
        for case in itertools.product([at_once, as_they_end, in_batches], [False, True], [21, 1])
        if case != (as_they_end, True, 1)  # a call that comes before its step could be any of theirs
    ],
)
def test_sub_agents_that_repeat_each_others_calls_are_no_loop(convert, in_steps, apart_s):
    spans = [
        one for n in range(8) for one in sub_agent(1 + apart_s * n, ["readme", "layout"], in_steps=in_steps)
    ]
    events = convert(ROOT, *spans)

    assert alarms(events) == []
    assert {one.run_id for one in of_type(events, RunStarted)} == {
        one.run_id for one in of_type(events, RunStopped)
    }


@pytest.mark.parametrize("convert", [at_once, in_batches])
@pytest.mark.parametrize("in_steps", [False, True], ids=["direct", "in steps"])
@pytest.mark.parametrize("starts", [(1, 2), (2, 1)], ids=["the first loops", "the second loops"])
def test_one_that_loops_is_not_hidden_by_anothers_news(convert, in_steps, starts):
    stuck = sub_agent(starts[0], ["same"] * 8, in_steps=in_steps, name="stuck")
    busy = sub_agent(starts[1], [f"query {n}" for n in range(8)], in_steps=in_steps, name="busy")
    changes = judged(convert(ROOT, *stuck, *busy))

    assert [change.agent for change in changes if change.to == "stuck_loop"] == ["stuck"]


@pytest.mark.parametrize("convert", [at_once, as_they_end, in_batches, by_two_servers_in_batches])
def test_a_parent_is_not_stalled_while_its_sub_agent_works(convert):
    root = agent(0, 2000)
    delegate = tool(2, root, "task", "a long report from the sub-agent", lasts=1900, name="delegate")
    child = agent(3, 1901, delegate)
    calls = [tool(t, child, f"query {t}", f"a long and new answer to {t}") for t in range(4, 1900, 100)]

    assert alarms(convert(root, tool(1, root), delegate, child, *calls)) == []
