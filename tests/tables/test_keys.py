"""Digests under different keys are never compared. The change of key here is that of an upgrade."""

import pytest

from runvitals.digests.sealing import Sealer
from runvitals.events import EffectIntent
from runvitals.tables.engine import Engine
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.wire import event_from_fields

SEALER = Sealer("secret")


class Upgraded:
    def __init__(self):
        self.engine, self.now, self.is_sealing, self.changes = Engine(DEFAULT_POLICY), 1000, False, []

    def send(self, event_type, run_id="run", **fields):
        self.now += 2
        event = event_from_fields({"type": event_type, "run_id": run_id, "ts": self.now} | fields)
        self.changes += self.engine.feed(SEALER.seal(event) if self.is_sealing else event, self.now)
        self.changes += self.engine.advance(self.now + 1)

    def told(self, check):
        return [change.to for change in self.changes if change.check == check]


def cycle(run, number):
    run.send("action", tool="t", signature=f"call {number % 3}", result=f"answer {number % 3}")


def stale(run, number):
    run.send("action", tool="t", signature=f"call {number}", result=f"answer {number % 3}")


def replies(run, number):
    run.send("model_call", reply=f"reply {number % 3}")


def restarts(run, number):
    run.send("run_started")
    for call in "ab":
        run.send("action", tool="t", signature=call, result=call, normalizer="v2.public")
    run.send("run_stopped", cause="aborted")


@pytest.mark.parametrize("repeat", [cycle, stale, replies, restarts])
def test_a_new_key_is_no_recovery_and_real_news_under_it_is(repeat):
    run = Upgraded()
    for number in range(18):
        repeat(run, number)
    before, run.is_sealing = run.told("loop"), True
    for number in range(18, 40):
        repeat(run, number)
    assert before[-1] == "stuck_loop" and run.told("loop") == before

    if repeat is restarts:
        run.send("run_started")
    for number in range(3):
        run.send("action", tool="t", signature=f"new {number}", result=f"new {number}")
    assert run.told("loop")[-1] == "working"


def test_events_with_and_without_a_normalizer_under_one_key_are_all_evidence():
    run = Upgraded()
    run.is_sealing = True
    for number in range(400):
        run.send("action", tool="t", signature=f"{number}", result=f"{number}", normalizer="v2.public")
        run.send("progress", progress=f"{number}")
    assert "stalled" not in run.told("deadline")


@pytest.mark.parametrize(
    ("event_type", "fields", "verdict"),
    [
        ("effect_intent", {"request_hash": "h", "idempotency_key": "k", "attempt": 2}, "pending"),
        ("effect_intent", {"request_hash": "h", "attempt": 2}, "unsafe_retry"),
        ("effect_transport", {"status": "ok", "receipt_hash": "h"}, "accepted"),
        ("effect_probe", {"matches": 1, "authoritative": True, "request_hash": "h"}, "verified_applied"),
    ],
)
def test_an_effect_goes_on_under_a_new_key(event_type, fields, verdict):
    run = Upgraded()
    run.send("effect_intent", operation_id="pay", request_hash="h", idempotency_key="k", attempt=1)
    run.is_sealing = True
    run.send(event_type, operation_id="pay", **fields)
    assert run.told("effect")[-1] == verdict


def test_under_one_key_a_changed_request_is_still_unsafe():
    engine = Engine()
    for request in "ab":
        intent = EffectIntent(run_id="r", ts=1, operation_id="pay", request_hash=request, idempotency_key="k")
        changes = engine.feed(SEALER.seal(intent), 1)
    assert changes[-1].evidence["hazard"] == "request_changed"


def test_a_new_key_brings_a_chain_no_news():
    run = Upgraded()
    for number in range(10):
        run.is_sealing = number >= 6
        run.send("run_started", f"child {number}", parent_run_id="root")
        run.send("action", f"child {number}", tool="bash", signature="s", result="same")
        run.send("run_stopped", f"child {number}", cause="step_cap")
    assert run.told("chain") == ["respawning"]
