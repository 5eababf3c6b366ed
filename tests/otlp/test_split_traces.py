"""However a trace's spans are shared out and ordered, its alarms and its end are those of one export."""

from itertools import permutations

import pytest

from tests.support.spans import agent, alarms, at_once, chat, in_turn, judged, span, tool

ROOT = agent(0, 20)
LOOP = [tool(t, ROOT) for t in range(1, 7)]
HEALTHY = [tool(t, ROOT, f"query {t}", f"a long and new answer to query {t}") for t in range(1, 7)]


def outcome(events):
    return alarms(events), [change.to for change in judged(events) if change.check == "stop"][-1:]


@pytest.mark.parametrize("calls", [LOOP, HEALTHY], ids=["loop", "healthy"])
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize(
    "servers", [{"servers": 1}, {"servers": 2}, {"servers": 3, "share": False}], ids=["one", "two", "racing"]
)
def test_batches_in_any_order(calls, order, servers):
    batches = [calls[:3], calls[3:], [ROOT]]
    assert outcome(in_turn(*(batches[n] for n in order), **servers)) == outcome(at_once(ROOT, *calls))


def test_a_root_that_says_nothing_of_agents_stops_the_run_at_another_server():
    request = span(0, 9)
    assert outcome(in_turn([tool(1, request)], [request])) == ([], ["finished"])


def test_a_trace_that_is_sent_again_to_another_server_adds_nothing():
    call = tool(8, ROOT, lasts=5, name="delegate")
    whole = [
        ROOT,
        chat(0, 1, ROOT),
        *LOOP,
        call,
        tool(8.5, call, name="delegate"),
        agent(9, 12, call, error="no"),
    ]
    assert in_turn(whole, whole) == in_turn(whole)


def test_it_ends_once_even_if_that_server_has_not_read_the_log_yet():
    whole = [ROOT, *(tool(t / 10, ROOT, f"query {t}", lasts=0.01) for t in range(100))]
    assert outcome(in_turn(whole, whole, share=False)) == outcome(at_once(*whole))
