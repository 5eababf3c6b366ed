"""A guard in a plain loop holds a call that may repeat a side effect, and obeys orders."""

import asyncio

import orjson
import pytest

import runvitals
from runvitals import Guard, GuardStop
from runvitals.events import Action, GuardActed, Order, RunStarted
from runvitals.tables.guarding import HOLD_TEXTS
from tests.support.processes import PATIENCE_S


def refunds(**declared):
    ledger = []

    @runvitals.tool(**declared)
    def refund_order(order, times_out=False, **more):
        ledger.append(order)
        if times_out:
            raise TimeoutError
        return f"Refund number {len(ledger)} is on its way."

    return ledger, refund_order


def test_a_retry_is_held_until_a_person_has_spoken(monitor):
    ledger, refund = refunds()
    with monitor.client.run(guard=Guard()) as run:
        with pytest.raises(TimeoutError):
            refund(7, times_out=True)
        assert refund(7, times_out=True) == HOLD_TEXTS["unsafe_retry"]
        run.user_input("It never arrived. Send it again.")
        with pytest.raises(TimeoutError):
            refund(7, times_out=True)
    assert ledger == [7, 7]
    assert "unsafe_retry" not in monitor.history(run.id, "effect")


@pytest.mark.parametrize(
    ("access", "more", "paid"),
    [(None, {}, 2), ("add", {}, 1), ("write", {}, 2), ("add", {"idempotency_key": "k7"}, 2)],
)
def test_a_duplicate_is_held_only_if_more_than_the_name_says_that_it_adds(monitor, access, more, paid):
    ledger, refund = refunds(access=access)
    with monitor.client.run(guard=Guard()):
        refund(7, **more), refund(7, **more)
    assert len(ledger) == paid


def test_a_hold_that_the_owner_refuses_is_reported_in_shadow(monitor, sent, caplog):
    asked, (ledger, refund) = [], refunds(access="add")
    with monitor.client.run(guard=Guard(approve=asked.append)):
        refund(7), refund(7)
    assert (ledger, [each.action for each in asked]) == ([7, 7], ["hold"])
    assert [(act.action, act.verdict, act.shadow) for act in sent(GuardActed)] == [
        ("hold", "duplicate_effect", True)
    ]


@pytest.mark.parametrize("may_hold", [False, True])
def test_a_call_by_hand_is_held_only_if_its_caller_will_look(monitor, may_hold):
    run = monitor.client.run(guard=Guard())
    run.call("send_email", {"to": "ana"}).fail(TimeoutError())
    again = run.call("send_email", {"to": "ana"}, may_hold=may_hold)
    again.finish("Sent.")
    assert bool(again.held) == may_hold
    assert [alarm.to for alarm in monitor.alarms()] == ([] if may_hold else ["unsafe_retry"])


async def test_a_cancelled_call_is_unanswered_and_a_sleep_is_told(monitor, sent):
    @runvitals.tool
    async def send_email(to):
        await asyncio.Event().wait()

    async with monitor.client.run(guard=Guard()) as run:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(send_email("ana"), 0.001)
        assert await send_email("ana") == HOLD_TEXTS["unsafe_retry"]
        run.call("shell", {"command": "sleep 30"}).finish("")
    assert [(each.unanswered, each.slept_s) for each in sent(Action)] == [
        (True, None),
        (None, None),
        (None, 30),
    ]


def test_a_flood_of_one_email_is_ended(monitor):
    ledger, refund = refunds()
    with pytest.raises(GuardStop), monitor.client.run(guard=Guard(stop_after=3)):
        for _ in range(500):
            refund(7)
    assert len(ledger) < 10


def test_a_batch_of_lookups_is_nudged_and_never_stopped(monitor, sent):
    with monitor.client.run(guard=Guard(stop_after=1)) as run:
        for number in range(40):
            run.steer()
            run.call("lookup", {"customer": number}).finish("There is no such customer in the register.")
    assert {act.action for act in sent(GuardActed)} == {"nudge"}


def order(monitor, run, action, **fields):
    given = Order(run_id=run.id, ts=monitor.now(), order_id=action, action=action, by="ana", **fields)
    monitor.client._channel.outlet.put(given)
    for _ in range(2):  # A server repeats it.
        monitor.client._channel.pass_on(given)
    return given


def test_an_order_acts_once_at_the_next_model_call(monitor, sent):
    run = monitor.client.run(guard=Guard(remote=True, nudge=False))
    note = order(monitor, run, "note", note="Try the archive.")
    assert run.steer().endswith("says: Try the archive.")
    monitor.client._channel.pass_on(note)
    assert run.steer() is None
    order(monitor, run, "stop")
    with pytest.raises(GuardStop, match="a person ordered it"):
        run.steer()
    assert (sent(RunStarted)[0].remote, run.stopped_by_guard) == (True, "ordered")
    assert [monitor.verdict(run.id, "cancel", each) for each in ("note", "stop")] == ["acknowledged"] * 2


@pytest.mark.parametrize("settings", [None, {}, {"remote": True, "shadow": True}], ids=str)
def test_only_a_run_whose_owner_allowed_it_obeys(monitor, sent, settings):
    run = monitor.client.run(guard=None if settings is None else Guard(**settings))
    order(monitor, run, "stop")
    assert (run.steer(), sent(RunStarted)[0].remote) == (None, None)


def test_an_order_that_the_owner_refuses_is_not_shown_as_done(monitor, caplog):
    run = monitor.client.run(guard=Guard(remote=True, approve=lambda decision: False))
    order(monitor, run, "stop")
    assert (run.steer(), run.steer(), monitor.verdict(run.id, "cancel", "stop")) == (None, None, "pending")


def test_an_order_waits_for_an_add_in_flight_and_lapses(monitor):
    waits, lapses = (monitor.client.run(guard=Guard(remote=True)) for _ in range(2))
    call = waits.call("refund_order", {"order": 7})
    for run in (waits, lapses):
        order(monitor, run, "stop")
    assert waits.steer() is None
    call.finish("Refunded.")
    with pytest.raises(GuardStop):
        waits.steer()
    monitor.advance(601)
    assert lapses.steer() is None


def test_an_order_comes_in_the_answer_to_a_delivery(ingest):
    with runvitals.Client(ingest.url) as client:
        run = client.run(guard=Guard(remote=True))
        given = {
            "type": "order",
            "run_id": run.id,
            "ts": run._began_at,
            "order_id": "o",
            "action": "stop",
            "by": "a",
        }
        ingest.refusal = lambda request: (200, orjson.dumps({"accepted": 1, "orders": [given]}))
        run.progress(1)
        assert client.flush(PATIENCE_S)
        with pytest.raises(GuardStop):
            run.steer()
