"""What each release made of 150 seeded histories. `record_verdicts.py` recorded them."""

import base64
import lzma
from itertools import chain
from pathlib import Path

import orjson
import pytest

from runvitals.tables.codec import decode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import build_policy
from runvitals.verdicts import encode_verdict
from runvitals.wire import event_from_fields

HISTORIES = {
    (release, seed): history
    for release in (1, 2)
    for seed, history in enumerate(
        orjson.loads(
            lzma.decompress((Path(__file__).parent / f"release_{release}/histories.json.xz").read_bytes())
        )
    )
}

# Each deliberate change of rule, with the histories that it alters, by release and seed.
# All others are equal to the byte.
CHANGED_RULES = {
    "false_complete stays when the run begins afresh": [(1, 45)],
    "the leap of a slow clock that is put right is no time that has passed": [(1, 8)],
    "automatic turns with no call are a loop": [(2, 47)],
    "repeats that are thinly spread are no loop": [(2, 132)],
}
# The same, where only figures and words differ.
CHANGED_FIGURES = {
    "a resolved loop's next record says what it has cost": [(2, 5)],
    "a loop that is told again has its true counts": [(1, 39), (1, 43), (1, 54), (1, 71), (1, 81)],
    "a loop that has cleared costs what its laps did": [(2, 45), (2, 55), (2, 65)],
    "a restart loop says what cleared it": [(2, 56), (2, 119), (2, 142)],
}
CHANGED = {key for keys in CHANGED_RULES.values() for key in keys}
REFIGURED = {key for keys in CHANGED_FIGURES.values() for key in keys}


def has_shown_evidence(run):
    return run.task.evidence.moved_at is not None


@pytest.fixture(autouse=True)
def without_the_records_that_no_release_wrote(monkeypatch):
    """Each would shift the `seq` of all that follow it, and leave few histories to compare."""
    monkeypatch.setattr("runvitals.tables.checks.spend._uncounted", lambda *_: None)
    monkeypatch.setattr("runvitals.tables.fold.repeat_alarms", lambda *_: [])
    monkeypatch.setattr("runvitals.tables.loop.steps._is_paced", lambda *_: False)
    monkeypatch.setattr("runvitals.tables.waits.Retries.infer", lambda *_: None)
    monkeypatch.setattr("runvitals.tables.checks.stop._left_a_loop", lambda *_: False)
    for module in ("checks.deadline", "fold"):
        monkeypatch.setattr(f"runvitals.tables.{module}.can_stall", has_shown_evidence)


def judged(history, run=None, skip=0):
    """The records that each event brings, and then those of the timers."""
    policy, told = build_policy(history["policy"]), []
    for fields in map(orjson.loads, history["events"][skip:]):
        observed_at = fields["observed_at"]
        told.append([])
        run = RunFold(policy).apply(run, event_from_fields(fields), observed_at, told[-1])
    told.append([])
    RunFold(policy).finish(run, observed_at + 1000, told[-1])
    return [[encode_verdict(change).decode() for change in changes] for changes in told]


def differs(records, released):
    records = list(chain(*records))
    return len(records) != len(released) or not all(map(is_as_released, records, released))


def bare(records):
    return [
        orjson.loads(record) | {"id": "", "reason": "", "next_action": "", "evidence": {}}
        for record in records
    ]


def is_as_released(record, released):
    """To the byte, but for the additions and rewordings named here, and the id that they alter."""
    if record == released:
        return True
    new, old, excused = orjson.loads(record), orjson.loads(released), set()
    is_alarm = new["check"] in ("loop", "stop") and new["severity"] in ("warning", "critical")
    if is_alarm and "tool" in new["evidence"] and "tool" not in old["evidence"]:
        del new["evidence"]["tool"], new["evidence"]["error_class"]
        excused |= {"id"}
    if added := new["evidence"].keys() & {"chain", "not_judged", "in_flight", "in_flight_s"}:
        new["evidence"] = {name: value for name, value in new["evidence"].items() if name not in added}
        excused |= {"id", "reason"} if "in_flight" in added else {"id"}
    if new["to"] == "stuck_loop" and " is failing with " in new["reason"]:
        excused |= {"id", "reason", "next_action"}
    if new["to"] == "waiting" and "outlasts the run's deadline" in new["next_action"]:
        excused |= {"id", "next_action"}
    return orjson.dumps(new | {field: old[field] for field in excused}).decode() == released


def test_only_the_listed_histories_differ_from_the_releases():
    assert {
        key for key, history in HISTORIES.items() if differs(judged(history), history["verdicts"])
    } == CHANGED | REFIGURED
    for key in REFIGURED:
        assert bare(chain(*judged(HISTORIES[key]))) == bare(HISTORIES[key]["verdicts"])


@pytest.mark.parametrize("key", HISTORIES, ids=str)
def test_a_run_saved_by_a_release_goes_on_as_it_would_have(key):
    """Under a changed rule, that is as the present fold goes on with no break."""
    history = HISTORIES[key]
    halfway = history["halfway"]
    rest = judged(history, decode_run(base64.b64decode(halfway["state"])), skip=halfway["events"])
    unbroken = list(chain(*judged(history)[halfway["events"] :]))
    has_changed = key in CHANGED - {
        (2, 47)
    }  # its state lacks the count of idle turns, so it goes on as released
    expected = unbroken if has_changed else history["verdicts"][halfway["verdicts"] :]
    if key in REFIGURED | {(2, 114), (2, 128)}:  # their state lacks what a loop's figures now rest on
        assert bare(chain(*rest)) == bare(expected)
    else:
        assert not differs(rest, expected)
