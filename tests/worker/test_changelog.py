"""The stored format of the table."""

from pathlib import Path

import pytest

from runvitals.events import Action
from runvitals.streams.log.changelog import (
    Entry,
    Tombstone,
    UnreadableChangelog,
    entry_record,
    read_record,
    tombstone_record,
)
from runvitals.tables.codec import STATE_VERSION, decode_run, encode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.keyed import Packed
from runvitals.tables.policy import DEFAULT_POLICY
from tests.worker.records import NOW, record

STEP = Action(run_id="búsqueda", ts=NOW, tool="search", signature="s", result="r")


def test_a_run_comes_back_with_its_offset_origins_and_due_time():
    run = RunFold(DEFAULT_POLICY).apply(None, STEP, NOW, [])

    run_id, entry = read_record(
        record(0, entry_record(run.run_id, Entry(7, Packed(run.due_at, encode_run(run)), {3: 12})))
    )

    assert (run_id, entry.offset, entry.origins, entry.state.due_at) == ("búsqueda", 7, {3: 12}, run.due_at)
    assert decode_run(entry.state.state) == run


def test_a_stored_version_1_run_goes_on_from_its_third_step():
    value = Path(__file__).with_name("changelog_v1.bin").read_bytes()
    changes = []

    _, entry = read_record(record(0, ("búsqueda".encode(), value, [])))
    RunFold(DEFAULT_POLICY).apply(decode_run(entry.state.state), STEP, NOW, changes)

    assert (entry.offset, entry.origins) == (41, {2: 17})
    assert [(change.seq, change.to) for change in changes] == [(3, "stuck_loop")]


@pytest.mark.parametrize(
    ("stored", "meaning"),
    [
        ((b"run", b"\x01\x93\x2a\xc0\x81\x02\x11", []), Entry(42, None, {2: 17})),
        ((b"run", None, [("runvitals.offset", b"1:42")]), Tombstone(42)),
    ],
)
def test_version_1_markers_and_tombstones_are_read(stored, meaning):
    assert read_record(record(0, stored)) == ("run", meaning)


def test_a_tombstone_carries_its_offset():
    assert read_record(record(0, tombstone_record("run", 9))) == ("run", Tombstone(9))


@pytest.mark.parametrize(
    "stored",
    [
        (b"run", b"\x02\x93\x2a\xc0\xc0", []),
        entry_record("run", Entry(1, Packed(0.0, bytes([STATE_VERSION + 1]) + b"a later release's state"))),
        (b"run", b"\x01{}", []),
        (b"run", b"", []),
        (b"run", None, []),
        (b"run", None, [("runvitals.offset", b"2:42")]),
        (b"\xff", b"\x01\x93\x2a\xc0\xc0", []),
    ],
)
def test_what_this_release_did_not_write_is_refused_with_its_place(stored):
    with pytest.raises(UnreadableChangelog, match=r"topic\[0\]@5 .* newer release"):
        read_record(record(5, stored))
