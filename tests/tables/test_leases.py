import pytest

from tests.support.timeline import Timeline


@pytest.fixture
def run():
    run = Timeline()
    run.run_started()
    return run


def lease(run, **fields):
    run.lease(**{"lease_id": "l", "kind": "dependency", "owner": "ci", "expires_at": run.now + 100} | fields)


def approval(run, **fields):
    lease(run, **{"kind": "approval", "resume_ref": "token"} | fields)


def test_steps_under_a_lease_are_dropped_when_it_is_released(run):
    lease(run)
    run.calls("a" * 10, result="not yet")
    run.lease_released(lease_id="l")
    assert run.history("loop") == ["working", "waiting", "working"]


def test_steps_under_a_lease_count_when_it_lapses(run):
    lease(run)
    run.calls("a" * 10, result="not yet")
    assert run.at(200).dated("loop") == ("stuck_loop", 100)


def test_the_wait_lasts_as_long_as_any_lease(run):
    lease(run)
    lease(run, lease_id="longer", expires_at=300)
    assert run.at(400).dated("loop") == ("working", 300)


@pytest.mark.parametrize("flaw", [{"owner": None}, {"expires_at": None}, {"expires_at": 0}])
def test_a_lease_needs_an_owner_and_an_expiry_ahead(run, flaw):
    lease(run, **flaw)
    assert run.history("loop") == ["working"]


def test_a_lease_that_changes_owner_stays_invalid(run):
    for owner in ("ci", "nobody", "ci"):
        lease(run, owner=owner)
    assert run.history("loop") == ["working", "waiting", "working"]


def test_the_fourth_renewal_ends_the_excuse_and_later_evidence_revives_nothing(run):
    for _ in range(4):
        lease(run)
    assert run.verdict("loop") == "waiting"
    lease(run)
    run.progress(progress="moved")
    assert run.verdict("loop") == "working"


def test_further_leases_count_as_renewals(run):
    for number in range(5):
        run.lease_released(lease_id=f"l{number - 1}")
        lease(run, lease_id=f"l{number}")
    assert run.history("loop").count("waiting") == 4


def test_new_evidence_forgives_renewals(run):
    for number in range(20):
        lease(run)
        run.progress(progress=f"row {number}")
    assert run.history("loop") == ["working", "waiting"]


def test_the_leases_of_a_batch_count_as_one_even_with_others_between(run):
    for number in range(300):
        lease(run, lease_id=f"child {number}", batch="children")
        if number in (10, 20):
            lease(run, lease_id=f"other {number}", expires_at=1)
    assert run.at(50).history("loop") == ["working", "waiting"]


def test_an_approval_is_waited_for_and_then_the_run_goes_on(run):
    approval(run, owner="finance")
    run.run_stopped(cause="approval")
    assert run.last("stop").evidence["owner"] == "finance"
    run.at(50).lease_released(lease_id="l")
    assert run.history("stop") == ["waiting", "running"]


@pytest.mark.parametrize("flaw", [{"owner": None}, {"expires_at": None}, {"resume_ref": None}])
def test_an_approval_that_nobody_can_answer_is_unrouted(run, flaw):
    approval(run, **flaw)
    assert (run.verdict("stop"), run.last("stop").severity) == ("waiting_unrouted", "warning")


def test_an_approval_that_lapses_is_unrouted_and_still_names_its_owner(run):
    approval(run, owner="finance")
    assert run.at(200).dated("stop") == ("waiting_unrouted", 100)
    assert run.last("stop").evidence["owner"] == "finance"


def test_a_pause_suspends_silence_and_stalls_until_the_next_action(run):
    run.calls("a", result="first")
    run.run_stopped(cause="approval")
    run.at(5000)
    assert (run.history("stop"), run.history("loop")) == (["waiting_unrouted"], ["working"])
    run.calls("a", result="first")
    assert run.verdict("stop") == "running"
    assert run.at(5700).dated("deadline") == ("stalled", 5600)


def test_a_final_stop_ends_all_leases(run):
    approval(run)
    run.run_stopped(cause="aborted")
    assert run.at(1000).history("stop") == ["waiting", "bounded_stop"]


def test_a_chat_may_wait_on_its_user_turn_after_turn(run):
    run.calls("a", result="first")
    for _ in range(20):
        lease(run, owner="user", expires_at=run.now + 3600)
        run.at(run.now + 800).lease_released(lease_id="l")
        run.user_input()
    assert (run.history("loop").count("waiting"), run.history("deadline")) == (20, ["uncertain"])


@pytest.mark.parametrize("order", ["lease call", "call lease", "call lease release", "lease release call"])
def test_a_short_lease_in_each_call_pages_once(run, order):
    steps = {
        "lease": lambda: lease(run, expires_at=run.now + 5),
        "call": lambda: run.calls("a", result="not yet"),
        "release": lambda: run.lease_released(lease_id="l"),
    }
    for _ in range(20):
        for step in order.split():
            steps[step]()
        run.at(run.now + 15)
    assert run.history("loop").count("stuck_loop") == 1


@pytest.mark.parametrize(("deadline_at", "outlasts"), [(99, True), (100, False)])
def test_the_advice_says_when_a_wait_outlasts_the_deadline(run, deadline_at, outlasts):
    run.run_started(deadline_at=deadline_at)
    approval(run)
    assert ["deadline" in run.last(check).next_action for check in ("loop", "stop")] == [outlasts] * 2
