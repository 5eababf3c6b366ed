"""The checker passes what the promise allows, and nothing else."""

import orjson
import pytest

from runvitals.streams.analysis.replay.engine import Replay
from tests.chaos.checker import compare
from tests.support.random_fleet import by_subject
from tests.support.random_history import random_history

REPLAYED = by_subject(Replay().run(random_history(3, run_ids=("a", "b"))))
ALERTS = [value for records in REPLAYED.values() for value in records]


def changed(value, **fields):
    return orjson.dumps(orjson.loads(value) | fields)


def test_identical_repeats_pass():
    result = compare(ALERTS + ALERTS[3:8], REPLAYED)

    assert (result.problems(), result.records, result.repeats) == ([], len(ALERTS), 5)


@pytest.mark.parametrize(
    ("alerts", "problem"),
    [
        (ALERTS[:5] + ALERTS[6:], "1 lost"),
        (ALERTS[:-1], "1 lost"),
        ([], f"{len(ALERTS)} lost"),
        ([*ALERTS, changed(ALERTS[0], id="invented")], "1 wrong"),
        ([*ALERTS, changed(ALERTS[0], to="stalled")], "1 conflicting"),
        ([ALERTS[1], ALERTS[0], *ALERTS[2:]], "1 out_of_order"),
    ],
    ids=["a hole", "the last", "nothing", "invented", "same id", "swapped"],
)
def test_each_kind_of_fault_is_found(alerts, problem):
    (found,) = compare(alerts, REPLAYED).problems()

    assert found.startswith(f"{problem}, such as")
