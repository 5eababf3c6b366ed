import random

from runvitals.client.delivery.backlog import Backlog, Losses
from runvitals.events import Action, ActionStarted, EffectTransport, Gap, Heartbeat, LeaseReleased

HEARTBEAT = Heartbeat(run_id="a", ts=1)
START = ActionStarted(run_id="a", ts=2, call_id="c", tool="t")
ACTION = Action(run_id="a", ts=30, call_id="c", tool="t")
RELEASE = LeaseReleased(run_id="a", ts=40, lease_id="l")
RECEIPT = EffectTransport(run_id="a", ts=50, operation_id="o", status="ok")


def drained(backlog):
    return [event for batch in iter(backlog.take, []) for _, event in batch]


def filled(capacity, events, losses=None):
    backlog = Backlog(capacity, losses or Losses())
    for event in events:
        backlog.put(event)
    return backlog


def test_heartbeats_give_way_first_and_receipts_last():
    most_to_least_worth = [RECEIPT, RELEASE, ACTION, START, HEARTBEAT]
    for capacity in range(1, 5):
        *kept, gap = drained(filled(capacity, most_to_least_worth))
        assert (kept, gap.lost) == (most_to_least_worth[:capacity], 5 - capacity)


def test_a_gap_stands_where_the_first_lost_event_stood():
    events = [RELEASE, HEARTBEAT, RECEIPT, ACTION, RECEIPT]
    assert drained(filled(3, events)) == [RELEASE, Gap(run_id="a", ts=1, lost=2), RECEIPT, RECEIPT]


def test_only_the_start_of_a_brief_call_is_spared():
    brief = Action(run_id="a", ts=2.1, call_id="c", tool="t")
    assert drained(filled(9, [START, brief])) == [brief]
    assert drained(filled(9, [START, ACTION])) == [START, ACTION]


def test_the_gaps_are_bounded_too():
    losses = Losses()
    backlog = filled(10, (Heartbeat(run_id=str(number), ts=1) for number in range(1000)), losses)
    assert (len(drained(backlog)), losses.total) == (20, 990)


def test_every_event_is_either_sent_in_order_or_counted_in_a_gap():
    chance = random.Random(6)
    losses, out = Losses(), []
    backlog = Backlog(30, losses)
    for ts in range(5000):
        kind, fields = chance.choice(
            [(Heartbeat, {}), (Action, {"tool": "t"}), (LeaseReleased, {"lease_id": "l"})]
        )
        backlog.put(kind(run_id=chance.choice("abc"), ts=ts, **fields))
        assert len(backlog) <= 30
        if chance.random() < 0.02:
            out += [event for _, event in backlog.take()]
    out += drained(backlog)
    lost = sum(event.lost for event in out if type(event) is Gap)
    assert 0 < lost == losses.total == 5000 - sum(type(event) is not Gap for event in out)
    assert [event.ts for event in out] == sorted(event.ts for event in out)


def test_the_busy_run_pays_for_an_overflow():
    quiet = [Heartbeat(run_id="quiet", ts=1), ActionStarted(run_id="quiet", ts=2, call_id="c", tool="t")]
    for flood in (ACTION, RELEASE, RECEIPT):
        sent = drained(filled(100, [*quiet, *[flood] * 1000, *quiet]))
        assert [event for event in sent if event.run_id == "quiet"] == quiet * 2
        assert sum(event.lost if type(event) is Gap else 1 for event in sent) == 1004


def test_a_few_receipts_do_not_make_a_run_the_busy_one():
    crowd = [Heartbeat(run_id=str(number % 50), ts=1) for number in range(120)]
    assert drained(filled(100, [*[RECEIPT] * 10, *crowd])).count(RECEIPT) == 10
