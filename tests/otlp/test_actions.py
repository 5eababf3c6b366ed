"""Tool spans as actions, and the loops that must not be invented."""

import json

import pytest

from runvitals.digests import Digester
from runvitals.events import Action
from runvitals.wire import decode_event, encode_event
from tests.support.spans import agent, alarms, as_they_end, at_once, by_two_servers, chat, of_type, span, tool

ROOT = agent(0, 100)


def actions(*spans):
    return of_type(at_once(ROOT, *spans), Action)


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.tool.name": "t",
            "gen_ai.tool.call.arguments": '{"q": 1}',
            "gen_ai.tool.call.result": "found",
        },
        {"gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": {"q": 1}, "gen_ai.tool.call.result": "found"},
        {
            "openinference.span.kind": "TOOL",
            "tool.name": "t",
            "input.value": '{"q":1}',
            "output.value": "found",
        },
    ],
)
def test_either_convention_gives_the_digests_that_the_client_would(attributes):
    (action,) = actions(span(1, 2, ROOT, attributes))
    expected = Digester().step("t", {"q": 1}, "found")
    assert (action.tool, action.signature, action.result) == ("t", expected.signature, expected.result)


@pytest.mark.parametrize("hidden", [None, "__REDACTED__", '{"query": "cut by a length lim'])
def test_calls_whose_content_is_hidden_are_no_loop(hidden):
    assert alarms(at_once(ROOT, *(tool(t, ROOT, hidden, hidden) for t in range(12)))) == []


def test_adk_with_capture_off_is_no_loop():
    blank = {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}
    assert alarms(at_once(ROOT, *(tool(t, ROOT, None, None, attributes=blank) for t in range(12)))) == []


def test_one_error_among_calls_with_no_content_starts_no_stall():
    root = agent(0, 2000)
    calls = [tool(t, root, None, None, error="boom" if t == 0 else None) for t in range(0, 2000, 100)]
    assert alarms(as_they_end(root, *calls)) == []


def test_langchains_call_id_does_not_make_a_repeated_result_look_new():
    messages = (json.dumps({"type": "tool", "data": {"content": "same", "tool_call_id": n}}) for n in "abcde")
    calls = (tool(t, ROOT, result=message) for t, message in enumerate(messages))
    assert alarms(at_once(ROOT, *calls)) == ["stuck_loop"]


@pytest.mark.parametrize("convert", [at_once, as_they_end, by_two_servers])
def test_two_spans_of_one_call_are_one_action(convert):
    outers = [tool(t, ROOT, lasts=0.9) for t in range(3)]
    inners = [tool(t + 0.1, outer) for t, outer in enumerate(outers)]
    assert len(of_type(convert(ROOT, *outers, *inners), Action)) == 3


def test_sub_agents_that_each_make_the_same_call_once_are_no_loop():
    children = [agent(t, t + 2, ROOT) for t in range(1, 30, 3)]
    calls = [tool(3 * n + 1.5, child) for n, child in enumerate(children)]
    assert alarms(at_once(ROOT, *children, *calls)) == []
    named = [tool(t, ROOT, attributes={"gen_ai.agent.call.id": f"call-{t}"}) for t in range(10)]
    assert alarms(as_they_end(ROOT, *named)) == []


def test_a_loop_inside_one_sub_agent_is_still_seen():
    child = agent(5, 20, ROOT)
    assert alarms(at_once(ROOT, tool(1, ROOT), child, *(tool(t, child) for t in range(6, 11)))) == [
        "stuck_loop"
    ]


def test_calls_that_overlap_share_a_batch():
    first, second, third = actions(tool(1, ROOT, lasts=2), tool(2, ROOT, lasts=2), tool(4, ROOT))
    assert first.batch == second.batch != third.batch


def test_an_acknowledgement_is_marked():
    assert [action.acknowledged for action in actions(tool(1, ROOT, result="ok"), tool(2, ROOT))] == [
        True,
        None,
    ]


def test_a_tool_that_openinference_calls_an_agent_is_a_call():
    attributes = {"openinference.span.kind": "AGENT", "tool.name": "ask_agent", "input.value": "why?"}
    assert [action.tool for action in actions(span(1, 2, ROOT, attributes))] == ["ask_agent"]


def test_a_tool_message_with_the_status_error_is_a_failure():
    fields = {"content": "Come back on Monday.", "tool_call_id": "c"}
    messages = (
        json.dumps({"type": "tool", "data": fields | {"status": each}}) for each in ("error", "success")
    )
    failed, succeeded = actions(*(tool(t, ROOT, result=message) for t, message in enumerate(messages)))
    assert (bool(failed.error_class), succeeded.error_class) == (True, None)


@pytest.mark.parametrize("error_type", ["langgraph.errors.GraphInterrupt", "langgraph.errors.ParentCommand"])
def test_an_interrupt_or_a_handoff_is_no_failed_call(error_type):
    assert actions(tool(1, ROOT, attributes={"error.type": error_type}, error="")) == []


def test_an_error_is_named_by_its_class_and_never_by_its_text():
    named, worded, other = actions(
        tool(1, ROOT, attributes={"error.type": "httpx.ReadTimeout"}, error="PLANTED"),
        tool(2, ROOT, attributes={"error.type": "no access to PLANTED"}, error="PLANTED"),
        tool(3, ROOT, attributes={"error.type": "_OTHER"}, error="PLANTED"),
    )
    assert named.error_class == "ReadTimeout"
    assert (
        worded.error_class
        == other.error_class
        == Digester().step("t", "a", "PLANTED", error=True).error_class
    )


def test_odd_attributes_still_give_events_that_a_worker_accepts():
    odd = {
        "gen_ai.agent.name": "\ud83d" + "n" * 999,
        "runvitals.task_class": ["list"],
        "runvitals.label.": "x",
    }
    odd |= {f"runvitals.label.{n}": n for n in range(99)} | {"gen_ai.usage.input_tokens": 2**63}
    root = agent(0, 9, None, odd)
    events = at_once(
        root, chat(1, 2, root, odd), tool(3, root, name="t" * 999), resource={"service.name": "s"}
    )
    assert len(events) == 4
    assert [decode_event(encode_event(event)) for event in events] == events
