"""Batches of the events topic, with no broker."""

import json
import random

import pytest

from runvitals.kafka.clients import partition_of
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log.changelog import Entry, entry_record
from runvitals.streams.log.events_topic import ORIGIN_HEADER, TICK_VALUE
from runvitals.streams.metrics import MAX_AGENTS
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.keyed import Packed
from runvitals.verdicts import decode_verdict, encode_verdict
from runvitals.wire import encode_event
from tests.support.broker_records import event_value
from tests.support.random_history import HASTY_POLICY, random_history
from tests.worker.records import KAFKA, NOW, batch, new_output, record


class Desk:
    """One partition, and what was sent for it."""

    def __init__(self):
        self._output = new_output(signaller=Signaller(HASTY_POLICY))
        self.partition, self.counts = RunPartition(KAFKA, 0, HASTY_POLICY, self._output), self._output.counts
        self.alerts, self.rejects = [], []

    def fold(self, records):
        self.partition.judge(batch(records))
        outbox = self._output.take()
        self.alerts += [value for _, value, _ in outbox[KAFKA.alerts_topic, 0]]
        self.rejects += [value for _, value, _ in outbox[KAFKA.rejects_topic, 0]]

    def restart(self):
        saved = [entry_record(run_id, self.partition.entry(run_id)) for run_id in self.partition.offsets]
        self.partition = RunPartition(KAFKA, 0, HASTY_POLICY, self._output)
        self.partition.restore(batch([record(place, each) for place, each in enumerate(saved)]))


def by_run(values):
    return sorted(values, key=lambda value: decode_verdict(value).run_id)


def step(origin=None):
    value = event_value("run", ts=NOW, type="action", tool="search", signature="s", result="r")
    return b"run", value, [(ORIGIN_HEADER, b"1:%d:%d" % origin)] if origin else []


@pytest.mark.parametrize("seed", range(25))
def test_ticks_restarts_and_redelivery_give_the_records_of_a_replay_once(seed):
    chance, arrivals = random.Random(seed), random_history(seed, run_ids=("a", "b", "c"))
    end = arrivals[-1].observed_at + 10_000
    timed = []
    for event, at in arrivals:
        timed += [(TICK_VALUE, at)] * (chance.random() < 0.3) + [(encode_event(event), at)]
    log = [record(n, (None, value, []), at) for n, (value, at) in enumerate([*timed, (TICK_VALUE, end)])]
    desk = Desk()

    while (start := desk.partition.position) < len(log):
        desk.fold(log[start : start + chance.randint(1, 20)])
        if chance.random() < 0.3:
            resume_at = max(0, desk.partition.position - chance.randint(0, 15))
            desk.restart()
            desk.partition.position = resume_at

    assert by_run(desk.alerts) == by_run(map(encode_verdict, Replay(HASTY_POLICY, end).run(arrivals)))
    assert desk.partition.table.states == {}


@pytest.mark.parametrize("seed", range(5))
def test_a_runs_events_keep_their_order_whatever_their_keys(seed):
    chance, arrivals = random.Random(seed), random_history(seed, run_ids=("a", "b", "c"))
    end = arrivals[-1].observed_at + 10_000
    timed = [(encode_event(event), at) for event, at in arrivals] + [(TICK_VALUE, end)]
    keys = (None, b"a", b"b", b"c")
    desk = Desk()

    desk.fold([record(n, (chance.choice(keys), value, []), at) for n, (value, at) in enumerate(timed)])

    assert by_run(desk.alerts) == by_run(map(encode_verdict, Replay(HASTY_POLICY, end).run(arrivals)))


def test_bad_records_are_rejected_in_the_order_of_the_log():
    values = [event_value("a"), event_value("b", type="nap"), event_value("a", type="nap"), b"\xff", None]
    desk = Desk()

    desk.fold([record(offset, (None, value, [])) for offset, value in enumerate(values)])

    assert [json.loads(reject)["offset"] for reject in desk.rejects] == [1, 2, 3, 4]


def test_misplaced_events_are_forwarded_in_the_order_of_the_log():
    output = new_output(events_partitions=2)
    first, second, *_ = (run_id for run_id in "abcdefgh" if partition_of(run_id, 2) == 1)
    values = map(event_value, [first, second, first])
    log = [record(n, (None, value, []), topic=KAFKA.events_topic) for n, value in enumerate(values)]

    RunPartition(KAFKA, 0, HASTY_POLICY, output).judge(batch(log))

    origins = [dict(headers)[ORIGIN_HEADER] for *_, headers in output.take()[KAFKA.events_topic, 1]]
    assert origins == [b"1:0:0", b"1:0:1", b"1:0:2"]


def test_an_event_forwarded_twice_counts_once_even_over_a_restart():
    desk = Desk()
    desk.fold([record(0, step((1, 5))), record(1, step((1, 6))), record(2, step((2, 5)))])
    desk.restart()

    desk.fold([record(3, step((1, 5))), record(4, step((1, 6))), record(5, step((2, 5)))])
    assert desk.counts.events == 3

    desk.fold([record(6, step((1, 7)))])
    assert decode_verdict(desk.alerts[-1]).evidence["step"] == 4


def test_a_forwarded_event_keeps_its_place_among_its_runs_own():
    desk = Desk()

    desk.fold([record(0, step()), record(1, step((1, 5))), record(2, step()), record(3, step((1, 6)))])

    assert (desk.counts.events, decode_verdict(desk.alerts[-1]).evidence["step"]) == (4, 4)


def test_damaged_state_costs_its_run_alone_and_is_reported():
    desk = Desk()
    desk.partition.restore(batch([record(0, entry_record("run", Entry(0, Packed(1e12, b"\x01damage"))))]))

    desk.fold([record(1, step()), record(2, (None, event_value("other", ts=NOW), [])), record(3, step())])

    (reject,) = desk.rejects
    assert b'"offset":1,' in reject and b"UnreadableState" in reject
    assert [(v.run_id, v.seq) for v in map(decode_verdict, desk.alerts)] == [
        ("run", 0),
        ("run", 1),
        ("run", 2),
        ("other", 1),
        ("other", 2),
    ]
    assert decode_verdict(desk.alerts[0]).evidence["run_closed"] == "state_unreadable"


def test_the_metrics_name_a_bounded_number_of_agents():
    desk = Desk()
    starts = [event_value(f"run-{n}", type="run_started", agent=f"agent-{n}") for n in range(MAX_AGENTS + 50)]

    desk.fold([record(offset, (None, value, [])) for offset, value in enumerate(starts)])

    assert (len(desk.counts.starts), desk.counts.starts["other"]) == (MAX_AGENTS + 1, 50)


def test_the_metrics_count_each_agents_tokens():
    desk = Desk()
    values = [
        event_value("run", type="run_started", agent="coder"),
        event_value("run", type="model_call", input_tokens=100, cached_tokens=40, output_tokens=5),
        event_value("run", type="action", tool="search", tokens=7),
    ]

    desk.fold([record(offset, (None, value, [])) for offset, value in enumerate(values)])

    assert desk.counts.tokens == {"coder": 112}


def test_a_batch_that_was_sent_again_counts_once_in_the_metrics():
    desk = Desk()
    values = [event_value("run", id=f"id-{n}", type="action", tool="search", tokens=7) for n in range(3)]

    desk.fold([record(offset, (None, value, [])) for offset, value in enumerate(values * 2)])

    assert (desk.counts.events, sum(desk.counts.tokens.values())) == (3, 21)
