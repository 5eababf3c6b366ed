"""The real server judges what the TypeScript client sends."""

import pytest

from tests.support.node import node, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def changes(server, environment):
    run(node(), "test/support/act-runs.ts", **environment)
    server.wait_for_verdict("lossy", "waiting_unrouted")
    return server.verdicts()


@pytest.mark.parametrize(
    ("run_id", "check", "verdicts"),
    [
        ("loop", "loop", ["working", "stuck_loop"]),
        ("progress", "loop", ["working"]),
        ("retry", "loop", ["working", "retrying"]),
        ("permission", "loop", ["working", "blocked"]),
        ("parent", "loop", ["working", "waiting"]),
        ("dependency", "loop", ["working", "waiting"]),
        ("late", "deadline", ["uncertain", "timeout_risk"]),
        ("approval", "stop", ["waiting", "running"]),
        ("cancel", "cancel", ["pending", "acknowledged"]),
        ("late outcome", "stop", ["verifying", "verified_complete"]),
        ("messy", "stop", ["finished"]),
    ],
)
def test_verdicts(changes, run_id, check, verdicts):
    assert [c["to"] for c in changes if (c["run_id"], c["check"]) == (run_id, check)] == verdicts


def test_a_verdict_that_rests_on_an_absence_says_that_events_were_lost(changes):
    (unrouted,) = (c for c in changes if (c["run_id"], c["check"]) == ("lossy", "stop"))
    assert unrouted["evidence"]["events_lost"] == 1
