"""Mistakes of publishers that would otherwise pass in silence."""

import time

import pytest
from playwright.sync_api import expect

from runvitals.events import Heartbeat, RunStarted
from runvitals.kafka.clients import partition_of
from runvitals.streams.log import Arrival
from runvitals.streams.server.publishers import SHOWN_FOR_S, SlowClocks
from tests.support.broker_records import Records, event_value
from tests.support.processes import eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow

HOURS = 3 * 3600


def message(server, code):
    return next(
        (each["message"] for each in server.get("/v1/status")["problems"] if each["code"] == code), None
    )


def codes(arrivals):
    clocks = SlowClocks()
    clocks.add(arrivals)
    return [problem.code for problem in clocks.problems()]


@pytest.mark.parametrize(
    ("lag_s", "sent_every_s", "dated_every_s", "ago_s", "expected"),
    [
        (HOURS, 2, 2, 0, ["clock_behind"]),
        (HOURS, 0.3, 0.3, 0, ["clock_behind"]),
        (HOURS, 0.3, 20, 0, []),  # history, published in a rush
        (HOURS, 2, 0, 0, []),
        (300, 2, 2, 0, []),
        (HOURS, 2, 2, 2 * SHOWN_FOR_S, []),
    ],
)
def test_only_a_steady_and_recent_lag_is_a_slow_clock(lag_s, sent_every_s, dated_every_s, ago_s, expected):
    start = time.time() - ago_s
    times = [(start - lag_s + n * dated_every_s, start + n * sent_every_s) for n in range(10)]

    assert codes(Arrival(Heartbeat(run_id="run", ts=ts), at) for ts, at in times) == expected
    starts = (Arrival(RunStarted(run_id=str(at), ts=ts, agent="a"), at) for ts, at in times)
    assert codes(starts) == expected


def test_a_slow_clock_is_on_the_page(tmp_path, visit):
    with Server(tmp_path) as server:

        def send_and_look():
            server.send({"type": "heartbeat", "run_id": "slow", "ts": time.time() - HOURS})
            return message(server, "clock_behind")

        assert "the run slow is 3 h" in eventually(send_and_look)
        expect(visit(server).locator("#problems")).to_contain_text("notify nobody")


def test_events_with_no_key_are_a_problem_and_another_partitioner_is_none(kafka, tmp_path):
    with Server(tmp_path, kafka=kafka) as server:
        events, elsewhere = Records(kafka), (partition_of("run", 4) + 1) % 4
        events.send(event_value("run"), key="run", partition=elsewhere)
        events.send(event_value("run", type="action", tool="t"), key="run")
        server.wait_for_run("run", lambda run: run["steps"])
        assert message(server, "events_unkeyed") is None

        events.send(event_value("run"), partition=elsewhere)

        assert "key each record by run_id" in eventually(lambda: message(server, "events_unkeyed"))
