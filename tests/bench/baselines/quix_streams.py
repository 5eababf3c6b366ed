"""The fold on Quix Streams: raw bytes throughout, and each run read from and written to its state."""

import sys

from quixstreams import Application

from runvitals.streams.log.events_topic import TICK_VALUE
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import RunFold
from runvitals.verdicts import encode_verdict
from runvitals.wire import decode_event
from tests.bench.baselines.tuning import collect_rarely
from tests.bench.workload import POLICY

FOLD = RunFold(POLICY)


def main(broker, events_topic, alerts_topic, group, folder):
    app = Application(
        broker, consumer_group=group, auto_offset_reset="earliest", state_dir=folder, loglevel="WARNING"
    )
    has_begun = False

    def judge(value, key, timestamp_ms, headers, state):
        nonlocal has_begun
        if not has_begun:
            has_begun = True
            print("begun", flush=True)
        if value == TICK_VALUE:
            return []
        stored, changes = state.get_bytes("run"), []
        run = stored and decode_run(stored)
        run = FOLD.apply(run, decode_event(value), timestamp_ms / 1000, changes)
        state.set_bytes("run", encode_run(run))
        return [encode_verdict(change) for change in changes]

    events = app.dataframe(app.topic(events_topic, value_deserializer="bytes"))
    verdicts = events.apply(judge, stateful=True, metadata=True, expand=True)
    verdicts.to_topic(app.topic(alerts_topic, value_serializer="bytes"))
    collect_rarely()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
