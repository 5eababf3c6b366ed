"""The fold on Faust as its manual has it: an agent, and a table that is written at each event.

It gets every help that takes no override: uvloop, raw bytes, and runs kept in the table as objects.
"""

import asyncio
import sys

import faust
import uvloop
from faust.serializers import codecs

from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.streams.log.topics import DEFAULT_PARTITIONS
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import RunFold
from runvitals.verdicts import encode_verdict
from runvitals.wire import decode_event
from tests.bench.baselines.tuning import collect_rarely
from tests.bench.workload import POLICY

FOLD = RunFold(POLICY)


class RunCodec(codecs.Codec):
    def _dumps(self, run):
        return encode_run(run)

    def _loads(self, data):
        return decode_run(data)


def main(broker, events_topic, alerts_topic, group, folder):
    app = faust.App(
        group,
        broker=f"kafka://{broker}",
        datadir=folder,
        store="memory://",
        web_enabled=False,
        key_serializer="raw",
        topic_partitions=DEFAULT_PARTITIONS,
        topic_disable_leader=True,
        table_standby_replicas=0,
    )
    events = app.topic(events_topic, value_serializer="raw")
    alerts = app.topic(alerts_topic, value_serializer="raw")
    runs = app.Table("runs")
    runs.key_serializer, runs.value_serializer = "raw", RunCodec()

    @app.agent(events)
    async def judge(stream):
        has_begun = False
        async for record in stream.events():
            if not has_begun:
                has_begun = True
                print("begun", file=sys.__stdout__, flush=True)
            if record.value == TICK_VALUE:
                continue
            key, changes = record.key, []
            event = decode_event(record.value)
            runs[key] = FOLD.apply(runs.get(key), event, record.message.timestamp, changes)
            for change in changes:
                await alerts.send(key=key, value=encode_verdict(change))

    collect_rarely()
    faust.Worker(app, loglevel="warning", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    asyncio.set_event_loop(uvloop.new_event_loop())
    main(*sys.argv[1:])
