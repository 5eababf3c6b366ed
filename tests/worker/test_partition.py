"""Following the changelog: whose state wins, when a run is deleted, and where recovery may start."""

import time

import pytest

from runvitals.streams.log.changelog import Entry, entry_record, tombstone_record
from runvitals.streams.worker.partition import MARKER_LIFE_S, MIN_SPAN
from runvitals.streams.worker.reader import ResumePoint
from runvitals.streams.worker.run_partition import RunPartition
from runvitals.tables.keyed import Packed
from runvitals.tables.policy import DEFAULT_POLICY
from tests.worker.records import KAFKA, batch, new_output, record


def state(offset, run_id="run", due_at=100.0):
    return entry_record(run_id, Entry(offset, Packed(due_at, b"\x01")))


def marker(offset):
    return entry_record("run", Entry(offset))


def read(partition, *saved, age_s=0):
    places = enumerate(saved, start=partition.saves.position)
    return partition.restore(batch([record(place, each, time.time() - age_s) for place, each in places]))


@pytest.fixture
def partition():
    return RunPartition(KAFKA, 0, DEFAULT_POLICY, new_output())


def test_the_higher_offset_wins_and_a_stale_write_is_to_be_overwritten(partition):
    stale = read(partition, state(9), state(4))

    assert (stale, partition.offsets["run"], partition.table.unsaved) == (1, 9, {"run"})


def test_our_own_earlier_write_coming_back_changes_nothing(partition):
    read(partition, state(4))
    partition.offsets["run"] = 9

    stale = read(partition, state(6))

    assert (stale, partition.offsets["run"], partition.table.unsaved) == (0, 9, set())


def test_a_forgotten_run_is_not_revived_by_a_stale_write(partition):
    read(partition, state(4), marker(9), state(6))

    assert (len(partition.table.states), partition.table.unsaved, partition.is_due(1e12)) == (
        0,
        {"run"},
        False,
    )


def test_a_stale_tombstone_does_not_delete_a_reopened_run(partition):
    read(partition, marker(9), state(20), tombstone_record("run", 9))

    assert (len(partition.table.states), partition.table.unsaved) == (1, {"run"})


def test_a_tombstone_deletes_its_marker(partition):
    read(partition, state(4), marker(9), tombstone_record("run", 9))

    assert partition.offsets == {}


def test_a_run_dropped_for_its_size_stays_dropped(partition):
    read(partition, state(9), marker(9))

    assert len(partition.table.states) == 0


@pytest.mark.parametrize(
    ("age_s", "committed", "removed"),
    [(MARKER_LIFE_S + 60, 10, [("run", 9)]), (MARKER_LIFE_S - 60, 10, []), (MARKER_LIFE_S + 60, 9, [])],
)
def test_a_marker_goes_after_an_hour_and_a_commit_past_it(partition, age_s, committed, removed):
    partition.resume(ResumePoint(committed, 0), changelog_end=1)
    read(partition, marker(9), age_s=age_s)

    assert partition.remove_old_markers() == removed
    assert len(partition.offsets) == 1 - len(removed)


def test_a_batch_that_would_leave_a_hole_is_ignored(partition):
    partition.resume(None, changelog_end=2)

    partition.restore(batch([record(1, state(4))]))

    assert (partition.offsets, partition.is_restored) == ({}, False)


def test_a_run_whose_timer_moved_on_needs_no_tick(partition):
    read(partition, state(1, due_at=100.0), state(2, due_at=200.0))

    assert [partition.is_due(now) for now in (150, 250)] == [False, True]


def test_a_quiet_run_holds_the_floor_down_until_it_is_written_again(partition):
    read(partition, state(0, "busy"), state(1, "quiet"), *(state(n + 2, "busy") for n in range(MIN_SPAN)))
    assert (partition.saves.floor(), partition.saves.far_behind()) == (1, ["quiet"])

    read(partition, state(1, "quiet"))

    assert (partition.saves.floor(), partition.saves.far_behind()) == (MIN_SPAN + 1, [])


def test_a_stale_write_does_not_lift_the_floor_over_the_good_one(partition):
    read(partition, state(9), state(4))

    assert partition.saves.floor() == 0


@pytest.mark.parametrize(("offset", "removed"), [(9, [("run", 9)]), (12, [])])
def test_a_marker_lives_anew_if_its_run_came_and_went_but_not_if_it_is_only_written_again(
    partition, offset, removed
):
    partition.resume(ResumePoint(20, 0), changelog_end=1)
    read(partition, marker(9), age_s=MARKER_LIFE_S + 60)
    partition.offsets["run"] = offset

    partition.entry("run")

    assert partition.remove_old_markers() == removed
