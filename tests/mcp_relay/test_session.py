"""What the relay makes of a session's messages, judged by the real fold."""

import json
from itertools import count

import pytest

from runvitals.events import Action
from runvitals.streams.importing.mcp import Session
from runvitals.tables.engine import Engine
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.wire import encode_event

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TOOLS = [
    {"name": "pay", "annotations": {"readOnlyHint": False, "idempotentHint": False}},
    {"name": "post_status", "annotations": {"idempotentHint": True}},
    {"name": "peek", "annotations": {"readOnlyHint": True}},
    {"name": "send_email"},
]


class Talk:
    def __init__(self, holds):
        self.events, self._ids = [], count(1)
        self.session = Session("shop", DEFAULT_POLICY, holds, self.events.append)
        self.client(id=0, method="tools/list")
        self.server(id=0, result={"tools": TOOLS})

    def client(self, **message):
        answer = self.session.from_client(json.dumps(message).encode())
        return answer and json.loads(answer)

    def server(self, **message):
        self.session.from_server(json.dumps(message).encode())

    def call(self, tool, answer="Done.", **params):
        """Whether it reached the server. With no answer, the client gives up."""
        number = next(self._ids)
        params = {"name": tool, "arguments": {"to": "a secret"}} | params
        if held := self.client(id=number, method="tools/call", params=params):
            assert (held["id"], held["result"]["isError"]) == (number, True)
        elif answer is None:
            self.client(method="notifications/cancelled", params={"requestId": number})
        else:
            self.server(id=number, method="ping")
            text = {"result": {"content": [{"type": "text", "text": answer}]}}
            self.server(id=number, **(text if isinstance(answer, str) else answer))
        return not held

    def alarms(self, after_s=0):
        engine = Engine()
        changes = [change for event in self.events for change in engine.feed(event, event.ts)]
        changes += engine.advance(self.events[-1].ts + after_s)
        return [(each.run_id, each.to) for each in changes if each.severity in ("warning", "critical")]


def traced(trace_id=TRACE):
    return {"_meta": {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}}


@pytest.mark.parametrize("tool", ["pay", "send_email"])
@pytest.mark.parametrize("failure", [None, {"error": {"code": -32001, "message": "Request timed out"}}])
def test_an_unanswered_add_is_held_until_a_look(tool, failure):
    talk = Talk(holds=True)
    passed = [talk.call(tool, failure), talk.call(tool), talk.call(tool), talk.call("peek"), talk.call(tool)]
    assert passed == [True, False, False, True, True]
    assert talk.alarms() == []


def test_a_retry_is_held_though_it_has_a_trace_of_its_own():
    talk = Talk(holds=True)
    assert [talk.call("pay", None, **traced()), talk.call("pay", **traced("1" * 32))] == [True, False]


def test_a_retry_is_held_if_the_client_never_said_that_it_gave_up():
    talk = Talk(holds=True)
    talk.client(id="first", method="tools/call", params={"name": "pay", "arguments": {"to": "a secret"}})
    assert not talk.call("pay")


def test_a_duplicate_is_held_once():
    talk = Talk(holds=True)
    assert [talk.call("pay") for _ in range(3)] == [True, False, True]


def test_writes_rejections_and_requests_for_input_are_never_held():
    talk = Talk(holds=True)
    assert talk.call("post_status", None) and talk.call("post_status")
    assert talk.call("pay", {"error": {"code": -32602, "message": "Invalid amount"}})
    assert talk.call("pay", {"result": {"resultType": "input_required"}})
    assert talk.call("pay", inputResponses={"sure": "yes"})
    assert talk.alarms() == []


def test_without_hold_the_retry_passes_and_is_an_alarm_of_the_traces_run():
    talk = Talk(holds=False)
    assert talk.call("pay", None, **traced()) and talk.call("pay", **traced())
    assert talk.alarms()[0] == (TRACE, "unsafe_retry")


@pytest.mark.parametrize("span_comes_first", [False, True])
def test_a_call_that_spans_show_too_counts_once(span_comes_first):
    talk = Talk(holds=False)
    talk.call("pay", **traced())
    seen = talk.events[-1]
    span = Action(run_id=TRACE, ts=seen.ts, tool="pay", signature=seen.signature, result="r", access="add")
    talk.events.insert(0 if span_comes_first else len(talk.events), span)
    assert talk.alarms() == []


def test_it_judges_no_loops_and_an_idle_connection_raises_nothing():
    talk = Talk(holds=True)
    assert all(talk.call("peek", "No results.") for _ in range(40))
    assert talk.alarms(after_s=30 * 86400) == []


def test_a_call_that_is_open_at_the_end_is_in_doubt():
    talk = Talk(holds=False)
    talk.client(id=1, method="tools/call", params={"name": "pay"})
    talk.session.end()
    assert [verdict for _, verdict in talk.alarms()] == ["indeterminate"]


def test_no_content_and_no_made_up_name_is_sent():
    talk = Talk(holds=False)
    talk.call("pay", "a secret")
    talk.call("a secret")
    sent = b"".join(map(encode_event, talk.events))
    assert b"secret" not in sent and b"(unknown tool)" in sent


def test_a_fault_of_its_own_lets_the_message_pass():
    session = Session("shop", DEFAULT_POLICY, True, send=lambda event: 1 / 0)
    assert session.from_client(b'{"id": 1, "method": "tools/call", "params": {"name": "pay"}}') is None
