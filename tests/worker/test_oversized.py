"""Nothing that was accepted may make a record that Kafka refuses, as that would stop every worker."""

import random
import string
import time

import pytest
from msgspec.structs import replace

from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.log.policies import POLICY_HEADER, LoggedPolicy, encode_policy
from runvitals.streams.log.policy_topic import PolicyTooLarge, send_order
from runvitals.streams.log.signals import SIGNAL_RECORD
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.verdicts import IncidentUpdate, decode_update, decode_verdict
from tests.support.broker_records import Records, event_value
from tests.support.topic_limits import set_record_limit
from tests.support.workers import Worker
from tests.worker.records import KAFKA, NOW, batch, new_output, record

LEAST_LIMIT = 131_072
CHANCE = random.Random(1)
FOUR_BYTES = "🍎🍐🍊🍋"


def noise(length, letters=string.ascii_letters):
    return "".join(CHANCE.choices(letters, k=length))


def order(tools):
    """200 bytes for each tool, which will not compress."""
    return LoggedPolicy(v=1, document={"tool": {noise(190): {} for _ in range(tools)}})


def tick_with(logged):
    return None, TICK_VALUE, [(POLICY_HEADER, encode_policy(logged))]


def children(count, **fields):
    start = {"type": "run_started", "ts": NOW, "parent_run_id": "parent"} | fields
    return [(None, event_value(f"child-{number}", **start), []) for number in range(count)]


def judged(outgoing, limit):
    """The values for each topic."""
    output = new_output(signaller=Signaller(DEFAULT_POLICY), limit=limit)
    RunPartition(KAFKA, 0, None, output).judge(batch([record(n, each) for n, each in enumerate(outgoing)]))
    values = {to[0]: [value for _, value, _ in sent] for to, sent in output.take(watermarks=True).items()}
    assert max(len(value) for sent in values.values() for value in sent) < limit
    return values


def signals_of(values):
    return [signal for value in values[KAFKA.signals_topic] for signal in SIGNAL_RECORD.decode(value)[0]]


LABELS = {noise(250): noise(250) for _ in range(32)}
WIDEST_LABELS = {noise(250, FOUR_BYTES): noise(250, FOUR_BYTES) for _ in range(32)}


@pytest.mark.parametrize(
    ("first", "labels", "limit"),
    [([tick_with(order(1100))], {}, 2**20), ([], LABELS, LEAST_LIMIT)],
    ids=["a policy of 220 KB", "large labels"],
)
def test_signals_are_packed_by_size_with_the_watermark_last(first, labels, limit):
    values = judged(first + children(40, labels=labels), limit)

    assert len(signals_of(values)) == len(signals_of(judged(children(40), limit)))
    *earlier, last = (SIGNAL_RECORD.decode(value)[1] for value in values[KAFKA.signals_topic])
    assert last and not any(earlier)
    assert KAFKA.rejects_topic not in values


def test_a_signal_that_is_too_large_alone_loses_its_labels_and_is_reported():
    values = judged(children(1, labels=WIDEST_LABELS), 60_000)

    assert [signal.run.labels for signal in signals_of(values)] == [None] * 3
    assert b"was cut to fit runvitals.signals" in values[KAFKA.rejects_topic][-1]


def test_a_verdict_that_is_too_large_is_cut_and_keeps_its_labels():
    change = decode_verdict(judged(children(1, labels=WIDEST_LABELS), LEAST_LIMIT)[KAFKA.alerts_topic][0])
    output = new_output(limit=LEAST_LIMIT)

    output.verdicts("child-0", None, [replace(change, evidence={"step": 4, "tools": [noise(70_000)]})])

    sent = output.take()
    assert decode_verdict(sent[KAFKA.alerts_topic, 0][0][1]) == replace(change, evidence={"step": 4})
    assert b"was cut to fit runvitals.alerts" in sent[KAFKA.rejects_topic, 0][0][1]


def test_the_members_of_a_large_incident_go_in_parts():
    run_ids, output = [noise(250) for _ in range(2000)], new_output(limit=LEAST_LIMIT)
    names = dict.fromkeys(("incident", "check", "group", "at", "reason", "root"), "x")

    output.update(IncidentUpdate(number=1, evidence={}, run_ids=run_ids, **names))

    parts = [value for _, value, _ in output.take()[KAFKA.members_topic, 0]]
    assert max(map(len, parts)) < LEAST_LIMIT
    assert [run_id for part in parts for run_id in decode_update(part).run_ids] == run_ids


@pytest.mark.parametrize(
    "tick",
    [
        tick_with(order(1100)),
        (None, TICK_VALUE, [(POLICY_HEADER, b'{"v":1,"document":{"tool":' + b"[" * 50_000)]),
        tick_with(LoggedPolicy(v=1, document={"max_steps": 2**70, "stall_s": 10**400})),
    ],
    ids=["too large to keep", "nested", "huge numbers"],
)
def test_a_policy_that_cannot_be_followed_is_rejected(tick):
    values = judged([tick, *children(1)], LEAST_LIMIT)

    assert b"is not applied" in values[KAFKA.rejects_topic][0]
    assert decode_verdict(values[KAFKA.alerts_topic][0]).policy == DEFAULT_POLICY.id


async def test_an_order_that_may_not_fit_is_refused_before_it_is_sent():
    with pytest.raises(PolicyTooLarge, match="the limit is 120,000"):
        await send_order(KAFKA, order(1100))


@pytest.mark.slow
def test_a_worker_outlives_large_labels_and_huge_sums_on_the_narrowest_topics(kafka, topics, tmp_path):
    for name in ("events", "alerts", "changelog", "signals", "groups", "incidents", "members", "policies"):
        set_record_limit(kafka, f"{kafka.prefix}.{name}", LEAST_LIMIT)
    starts = [value for _, value, _ in children(300, labels=LABELS, ts=time.time())]
    spends = [event_value("spender", type="model_call", ts=time.time(), input_tokens=2**53)] * 2100
    events = Records(kafka, **{"batch.size": 100_000})
    for value in starts + spends:
        events.producer.produce(kafka.events_topic, value, key=value.split(b'"')[7])
    events.producer.flush()
    topics.send("parent", type="run_stopped", cause="aborted")

    with Worker(kafka, tmp_path) as worker:
        worker.wait_until(lambda: worker.metric("events_total") == 2401)
        assert worker.stop() == 0
