"""What 7f5dca3 made of 20 seeded fleets, and saved halfway. `record_incidents.py` recorded them."""

import lzma
from base64 import b64decode
from pathlib import Path

import orjson
import pytest

from runvitals.streams.log.signals import SIGNAL_RECORD
from runvitals.tables.engine import Engine
from runvitals.tables.policy import build_policy
from runvitals.verdicts import Incident, decode_verdict, encode_verdict
from runvitals.wire import event_from_fields

FLEETS = orjson.loads(lzma.decompress((Path(__file__).parent / "release_2/fleets.json.xz").read_bytes()))


def restored(fleet):
    engine, saved = Engine(build_policy(fleet["policy"], any_size=True)), fleet["halfway"]
    for table, states in ((engine.runs, saved["runs"]), (engine.groups, saved["groups"])):
        for key, state in states.items():
            table.load(key, b64decode(state))
    signals, watermarks = SIGNAL_RECORD.decode(b64decode(saved["waiting"]))
    engine.groups.waiting.add(signals)
    engine.groups.judged_until = watermarks[0]
    return engine


def incidents(engine, lines):
    changes = []
    for fields in map(orjson.loads, lines):
        at = fields["observed_at"]
        changes += engine.feed(event_from_fields(fields), at) + engine.advance(at)
    return [encode_verdict(change) for change in changes if isinstance(change, Incident)]


def as_released(lines):
    """But for further repeats of an effect, an outage's `since`, and the present figures at an end."""
    records = [record for record in map(orjson.loads, lines) if record["from"] != record["to"]]
    for record in records:
        del record["id"]
        record["evidence"].pop("since", None)
        if record["check"] == "operation":
            del record["seq"]
        if record["to"] in ("cleared", "resolved", "expired") and record["check"] != "schedule":
            records[records.index(record)] = {name: record[name] for name in ("check", "group", "at", "to")}
    return sorted(records, key=lambda record: (record["group"], record["check"]))


@pytest.mark.parametrize("seed", range(len(FLEETS)))
def test_a_fleet_is_judged_as_it_was_and_goes_on_from_its_saved_state(seed):
    fleet, halfway = FLEETS[seed], FLEETS[seed]["halfway"]
    whole = incidents(Engine(build_policy(fleet["policy"], any_size=True)), fleet["events"])
    rest = incidents(restored(fleet), fleet["events"][halfway["events"] :])

    assert as_released(whole) == as_released(fleet["incidents"])
    assert as_released(rest) == as_released(fleet["incidents"][halfway["incidents"] :])
    assert all(encode_verdict(decode_verdict(line)).decode() == line for line in fleet["incidents"])
