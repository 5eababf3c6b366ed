import base64
from pathlib import Path

import pytest

from runvitals.tables.codec import UnreadableState, decode_run, encode_run
from runvitals.tables.policy import build_policy
from tests.support.timeline import Timeline, fresh

# Never regenerate it: it stands for what users' changelogs and databases hold.
STATE_V1 = base64.b64decode((Path(__file__).parent / "state_v1.base64").read_text())


def busy_run():
    """The run in STATE_V1, which has something in every table."""
    run = Timeline('name = "stored"\nstall_s = 500\n[task_class.export]\nreconcile_s = 100')
    run.run_started(agent="a", task_class="export", labels={"team": "x"}, deadline_at=800, max_steps=9)
    run.progress(progress="first", estimated_remaining_s=100, id="seen")
    run.retry_policy(name="api", errors=["busy"], max_attempts=3, interval_s=1)
    run.calls("ab" * 3, result="same", normalizer="v1")
    run.calls("c", error_class="busy", retry_policy="api")
    run.action_started(call_id="c1", tool="build", timeout_s=20)
    run.effect_intent(operation_id="pay", request_hash="h", idempotency_key="k")
    run.effect_transport(operation_id="pay", status="timeout")
    run.effect_probe(operation_id="mail", matches=2, authoritative=True)
    run.cancel_requested(target="child")
    run.lease(lease_id="l", kind="approval", owner="finance", expires_at=50, resume_ref="t")
    run.outcome(verified=False, source="checker")
    return run


def carry_on(run):
    run.changes.clear()
    run.at(10).heartbeat(id="seen")
    run.at(60).calls("ab", result="same", normalizer="v1")
    run.at(200).effect_intent(operation_id="pay", request_hash="h", idempotency_key="another")
    run.at(900).run_stopped(cause="natural")
    return run.changes


def test_a_run_stored_in_version_1_carries_on_as_if_it_had_never_been_stored():
    restored = Timeline()
    restored.state = decode_run(STATE_V1)
    changes = carry_on(restored)
    unstored = busy_run()
    unstored.state.task.failure = unstored.state.task.stepped_at = None  # version 1 did not keep these
    unstored.state.task.calls["c1"].tool = ""
    assert changes == carry_on(unstored)
    assert {change.to for change in changes} >= {
        *("unacknowledged", "waiting_unrouted", "retrying", "stuck_loop", "indeterminate"),
        *("unsafe_retry", "stalled", "deadline_exceeded", "false_complete"),
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x04" + STATE_V1[1:], "has version 4, and this release reads up to 3"),
        (STATE_V1[:-9], "is damaged"),
    ],
    ids=["newer", "cut"],
)
def test_state_that_cannot_be_read_is_refused(data, message):
    with pytest.raises(UnreadableState, match=message):
        decode_run(data)


@pytest.mark.slow
def test_state_does_not_grow_with_the_length_of_a_run():
    run, sizes = Timeline(), []
    for number in range(3000):
        run.calls([fresh(number)], result=fresh, progress=fresh, id=fresh)
        run.action_started(call_id=fresh(number), tool="hung")
        run.effect_intent(operation_id=fresh(number), request_hash="h")
        run.cancel_requested(target=fresh(number))
        run.lease(lease_id=fresh(number), kind="dependency", owner="ci", expires_at=100, batch=number)
        run.retry_policy(name=fresh(number), errors=["*"], max_attempts=2, interval_s=0)
        run.calls([fresh(number)], error_class="busy", retry_policy=fresh(number))
        if number in (1500, 2999):
            sizes.append(len(encode_run(run.state)))
    assert sizes[1] <= sizes[0] + 16


def test_a_stored_policy_equals_its_original_even_after_leaving_the_cache():
    run = busy_run().state
    for stall_s in range(1, 300):
        build_policy({"stall_s": stall_s})
    assert decode_run(encode_run(run)).policy == run.policy
