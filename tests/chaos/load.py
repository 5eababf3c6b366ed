"""Agents that never pause: random runs on short timers, sent in every way that Kafka allows."""

import heapq
import itertools
import random
import threading
import time

import msgspec
import orjson
from confluent_kafka import KafkaException

from runvitals.wire import TIME_FIELDS, encode_event
from tests.support.broker_records import Records, event_value
from tests.support.random_fleet import fleet_event
from tests.support.random_history import random_history

SPEED = 50
"""How much faster than written the random histories are played."""
PATIENT = {"enable.idempotence": True, "reconnect.backoff.max.ms": 500, "queue.buffering.max.messages": 0}

_WAYS = ("keyed", "by librdkafka's partitioner", "with no key")
_TIMERS = """
silence_s = 2
heartbeat_s = 0
stall_s = 1.5
paced_s = 0.4
effect_grace_s = 0.6
reconcile_s = 1.2
outcome_grace_s = 1
cancel_grace_s = 0.6
max_skew_s = 1.2
tick_grace_s = 0.5
retain_s = 4
retain_stopped_s = 4
outage_runs = 3
outage_window_s = 3
outage_clear_s = 1
orphan_grace_s = 0.5
respawn_runs = 2
circle_runs = 3
circle_depth = 2
chain_budget_tokens = 900
effect_window_s = 3
"""
STEADY_LIMIT_S = 4
_CLASSES = f"""
[task_class.steady]
silence_s = {STEADY_LIMIT_S}
stall_s = {STEADY_LIMIT_S}
tick_grace_s = 2
orphan_grace_s = 2
[task_class.long]
retain_s = 600
[agent.traced]  # a trace that is sent again counts once only while its run is remembered
retain_s = 40
retain_stopped_s = 40
[schedule.job]
agent = "job"
every_s = 0.5
grace_s = 0.2
[schedule.lag-job]
agent = "lag-job"
every_s = 1
grace_s = 2
[schedule.front-job]
agent = "front-job"
every_s = 2
grace_s = 4
"""
POLICIES = {
    "first": f'name = "first"{_TIMERS}{_CLASSES}',
    "second": f'name = "second"\nconfirm_windows = 1\nstale = false{_TIMERS}{_CLASSES}',
}


class Load:
    """Entering starts it. `sent` counts events by the way in which they were sent."""

    def __init__(self, kafka, seed, runs):
        self.sent = dict.fromkeys([*_WAYS, "committed", "aborted"], 0)
        self._kafka, self._seed, self._runs = kafka, seed, runs
        self._topic = kafka.events_topic
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=work)
            for work in (self._send_runs, self._send_teams, self._send_transactions)
        ]
        self._finished = 0

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error_type, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert error_type or self._finished == len(self._threads), "the load ended early"

    def _send_runs(self):
        chance, numbers = random.Random(self._seed), itertools.count()
        keyed = Records(self._kafka, **PATIENT).producer
        crc32 = Records(self._kafka, partitioner="consistent_random", **PATIENT).producer
        ways = dict(zip(_WAYS, [(keyed, True), (crc32, True), (keyed, False)], strict=True))

        def one_run_after_another():
            while True:
                number, (way,) = next(numbers), chance.choices(_WAYS, [8, 1, 1])
                producer, has_key = ways[way]
                for wait_s, value in _play(f"{self._seed}/{number}", run_id := f"run-{number}"):
                    yield wait_s
                    producer.produce(self._topic, value(), run_id if has_key else None)
                    self.sent[way] += 1

        slots = [(time.time() + chance.random(), slot, one_run_after_another()) for slot in range(self._runs)]
        heapq.heapify(slots)
        while not self._stopping.wait(max(0, slots[0][0] - time.time())):
            _, slot, runs = slots[0]
            heapq.heapreplace(slots, (time.time() + next(runs), slot, runs))
        assert keyed.flush(60) + crc32.flush(60) == 0
        self._finished += 1

    def _send_teams(self):
        """Runs that share tools, parents and operations, with new names every few seconds."""
        chance, producer = random.Random(self._seed), Records(self._kafka, **PATIENT).producer
        for number in itertools.count():
            if self._stopping.wait(0.02):
                break
            team = f"team-{number // 300}"
            event = fleet_event(chance, [f"{team}-{member}" for member in range(8)], time.time(), team)
            producer.produce(self._topic, encode_event(event), event.run_id)
        assert producer.flush(60) == 0
        self._finished += 1

    def _send_transactions(self):
        """The aborted events would each raise `blocked`, in runs that also have committed events."""
        chance, producer = random.Random(self._seed), None
        while not self._stopping.wait(0.3):
            outcome = chance.choice(["committed", "aborted"])
            try:
                producer = producer if producer is not None else self._transactional_producer()
                producer.begin_transaction()
                for run_id in (f"transactional-{chance.randrange(20)}" for _ in range(3)):
                    step = {"type": "action", "tool": outcome, "signature": "s", "result": "r"}
                    step |= {"error_class": "permission_lost"} if outcome == "aborted" else {}
                    producer.produce(self._topic, event_value(run_id, ts=time.time(), **step), run_id)
                producer.flush(5)
                (producer.abort_transaction if outcome == "aborted" else producer.commit_transaction)(5)
                self.sent[outcome] += 3
            except KafkaException:  # the broker is away; the next producer aborts what this one left open
                producer = None
        self._finished += 1

    def _transactional_producer(self):
        options = {"transactional.id": self._kafka.prefix, "transaction.timeout.ms": 10_000}
        producer = Records(self._kafka, **PATIENT | options).producer
        producer.init_transactions(5)
        return producer


def _play(seed, run_id):
    """Yields how long to wait, and a function that then makes the event with its times moved to now."""
    arrivals = random_history(seed, length=30, run_ids=(run_id,))
    before = arrivals[0].observed_at
    for event, observed_at in arrivals:

        def value(event=event, observed_at=observed_at):
            fields, now = msgspec.to_builtins(event), time.time()
            times = {name: fields[name] for name in TIME_FIELDS if fields.get(name)}
            return orjson.dumps(
                fields | {n: max(0, now + (t - observed_at) / SPEED) for n, t in times.items()}
            )

        yield (observed_at - before) / SPEED, value
        before = observed_at
