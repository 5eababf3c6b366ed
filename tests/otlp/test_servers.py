"""Two real servers over one broker."""

import json

import pytest
from google.rpc.status_pb2 import Status

from runvitals.wire import event_from_fields
from tests.support.server import Server
from tests.support.spans import alarms, chat, export, judged, span, tool
from tests.support.topic_tail import Tail

pytestmark = pytest.mark.slow


def test_they_share_a_trace_and_end_it_once(kafka, tmp_path):
    request = span(0, 20)  # Nothing in it says that it holds an agent.
    cut_off = chat(7, 8, request, {"gen_ai.response.finish_reasons": ["length"]})
    calls = [tool(t, request) for t in range(1, 7)]
    batches = [calls[:2], calls[2:4], [cut_off], [request], calls[4:], [*calls, cut_off, request]]

    with (
        Server(tmp_path / "a", kafka=kafka, token="t" * 32) as first,
        Server(tmp_path / "b", kafka=kafka, token="t" * 32) as second,
    ):
        for server, batch in zip([first, second] * 3, batches, strict=True):
            body, headers = json.dumps(export(*batch)), {"Content-Type": "application/json"}
            assert server.request("POST", "/v1/traces", body, headers).status == 200
        headers = {"Content-Type": "application/x-protobuf", "Authorization": None}
        refused = first.request("POST", "/v1/traces", b"", headers)

    events = list(map(event_from_fields, Tail(kafka, kafka.events_topic).parsed()))
    assert (len(events), alarms(events)) == (9, ["stuck_loop", "bounded_stop"])
    assert [change.to for change in judged(events) if change.check == "stop"] == ["bounded_stop"]
    assert (refused.status, "a token is needed" in Status.FromString(refused.body).message) == (401, True)
