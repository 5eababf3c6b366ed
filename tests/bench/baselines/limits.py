"""What no worker can beat: reading the log and nothing else, and judging it with no Kafka."""

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer

from runvitals.tables.engine import Engine
from runvitals.verdicts import encode_verdict
from runvitals.wire import decode_event
from tests.bench.baselines.tuning import collect_rarely
from tests.bench.figures import Meter
from tests.bench.workload import POLICY


def read_and_parse(kafka, count):
    async def read():
        options = {"bootstrap_servers": kafka.broker, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(kafka.events_topic, **options) as consumer:
            meter, left = Meter(), count
            while left > 0:
                for records in (await consumer.getmany(timeout_ms=1000)).values():
                    left -= len(records)
                    for record in records:
                        orjson.loads(record.value)
            return meter.cost(count)

    collect_rarely()
    return uvloop.run(read())


def fold_in_memory(log):
    """Takes pairs of a value and its observed time. Returns the cost and the verdicts' bytes."""
    table, verdicts = Engine(POLICY, incidents=False), []
    collect_rarely()
    meter = Meter()
    for value, observed_at in log:
        for change in table.feed(decode_event(value), observed_at):
            verdicts.append(encode_verdict(change))
    return meter.cost(len(log)), verdicts
