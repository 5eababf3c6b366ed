"""A worker goes on from what 7f5dca3 left on the changelog, signals, groups and policies topics.

That release judged the first half of the events, saved, and then judged the rest to give the `next_` lists.
"""

import lzma
from pathlib import Path

import msgspec
import orjson

from runvitals.streams.log.policies import decode_policy
from runvitals.streams.worker.group_partition import GroupPartition
from runvitals.streams.worker.reader import ResumePoint
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.policy import DEFAULT_POLICY
from tests.worker.records import KAFKA, batch, new_output, record

STORED = msgspec.msgpack.decode(
    lzma.decompress(Path(__file__).with_name("topics_7f5dca3.msgpack.xz").read_bytes())
)


def fields_of(outgoing, *names):
    return {tuple(orjson.loads(value)[name] for name in names) for _, value, _ in outgoing}


def test_runs_and_groups_go_on_under_the_logged_policy():
    output = new_output(signaller=Signaller(DEFAULT_POLICY))
    runs, groups = RunPartition(KAFKA, 0, None, output), GroupPartition(KAFKA, 0, output)
    for partition, topic, commit in zip(
        (runs, groups), ("changelog", "groups"), STORED["commits"], strict=True
    ):
        partition.resume(ResumePoint(*commit), len(STORED[topic]))
        partition.restore(batch([record(n, (*saved, [])) for n, saved in enumerate(STORED[topic])]))
    runs.note_policies(list(map(decode_policy, STORED["policies"])))
    events = [
        record(n, (None, value, headers), at) for n, (value, headers, at) in enumerate(STORED["events"])
    ]

    runs.judge(batch(events[runs.position :]))
    sent = output.take(watermarks=True)
    signals = [(None, value, []) for value in STORED["signals"]] + sent[KAFKA.signals_topic, 0]
    groups.judge(batch([record(n, each) for n, each in enumerate(signals)][groups.position :]))

    verdicts = fields_of(sent[KAFKA.alerts_topic, 0], "run_id", "seq", "check", "to", "policy")
    incidents = fields_of(output.take()[KAFKA.incidents_topic, 0], "check", "group", "to")
    assert verdicts == set(map(tuple, STORED["next_verdicts"]))
    assert incidents == set(map(tuple, STORED["next_incidents"]))
