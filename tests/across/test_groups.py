"""What holds for every group."""

import pytest

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.testing import Monitor
from runvitals.tables.across.group_table import GroupTable
from runvitals.tables.across.signals import Failed, Intended, MemberStopped, RunName
from runvitals.tables.across.tool import ToolWatch
from runvitals.tables.checks import GROUP_CHECKS
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.verdicts import Incident
from tests.support.random_fleet import FLEET_POLICY, by_subject, random_fleet


def replayed(arrivals, incidents=True):
    return list(Replay(FLEET_POLICY, arrivals[-1].observed_at + 500, incidents=incidents).run(arrivals))


def test_the_random_fleets_reach_every_verdict():
    changes = [change for seed in range(25) for change in replayed(random_fleet(seed))]
    reached = {(change.check, change.to) for change in changes if isinstance(change, Incident)}
    assert reached >= {(name, row) for name, check in GROUP_CHECKS.items() for row in check.rows}
    assert {"resolved", "expired"} <= {verdict for _, verdict in reached}


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_order_of_a_files_runs_nor_asking_for_incidents_changes_a_record(seed):
    arrivals = random_fleet(seed)
    in_time = replayed(arrivals)
    end = arrivals[-1].observed_at + 500
    run_by_run = sorted(arrivals, key=lambda arrival: arrival.event.run_id, reverse=True)

    assert by_subject(Replay(FLEET_POLICY, end, incidents=True).run(run_by_run)) == by_subject(in_time)
    assert [one for one in in_time if not isinstance(one, Incident)] == replayed(arrivals, incidents=False)


def from_run(number):
    return {
        "group": "g",
        "stamp": 1000 + number / 100,
        "run": RunName(f"run-{number:06}", None, None, "root"),
        "policy": DEFAULT_POLICY,
    }


@pytest.mark.parametrize(
    "signal",
    [
        lambda n: Failed(error_class=f"error-{n % 2 * n:06}", **from_run(n)),
        lambda n: Intended(request_hash=f"{n:06}", idempotency_key=None, repeat_safe=False, **from_run(n)),
        lambda n: MemberStopped(
            began_at=0,
            began_own_time=0,
            evidence=b"%08d" % n,
            heard_a_person=False,
            ended_badly=False,
            tokens=0,
            usd=0,
            late=False,
            **from_run(n),
        ),
    ],
)
def test_a_groups_state_is_bounded_and_is_forgotten_in_the_end(signal):
    table, sizes = GroupTable(), []
    for first in (0, 3000):
        table.waiting.add(map(signal, range(first, first + 3000)))
        table.advance(1030 + first / 100)
        sizes.append(len(table.packed(signal(0).key).state))
    table.advance(10**7)

    assert sizes[1] <= sizes[0] + 16
    assert table.states == {}


def test_a_group_whose_fold_fails_is_closed_with_a_last_record(monkeypatch):
    table = GroupTable()
    table.waiting.add(Failed(error_class="down", **from_run(number)) for number in range(5))
    table.advance(1001)
    monkeypatch.setattr(ToolWatch, "note", lambda *_: 1 / 0)
    table.waiting.add([Failed(error_class="down", **from_run(200))])
    table.advance(1003)

    assert [(one.to, one.evidence.get("group_closed")) for one in table.changes] == [
        ("outage", None),
        ("expired", "fold_failed"),
    ]


def test_the_monitor_for_users_tests_has_incidents():
    monitor = Monitor()
    for number in range(5):
        with monitor.client.run(f"run-{number}") as run:
            run.call("search").fail(ConnectionError("refused"))
    monitor.advance(1)

    (outage,) = monitor.incidents
    assert (outage.to, outage.evidence["runs"]) == ("outage", 5)
