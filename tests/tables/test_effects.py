import pytest

from runvitals.tables.run import MAX_SUBJECTS
from tests.support.timeline import Timeline


class Payment(Timeline):
    def intend(self, **fields):
        self.effect_intent(**{"operation_id": "pay", "request_hash": "h", "idempotency_key": "k"} | fields)

    def hear(self, status, **fields):
        self.effect_transport(operation_id="pay", status=status, **fields)

    def probe(self, matches, **fields):
        self.effect_probe(**{"operation_id": "pay", "matches": matches, "authoritative": True} | fields)

    @property
    def standing(self):
        return self.verdict("effect", "pay")


@pytest.fixture
def run():
    return Payment()


@pytest.mark.parametrize(
    ("status", "receipt", "verdict"),
    [
        ("ok", None, "accepted"),
        ("ok", "h", "verified_applied"),
        ("timeout", "h", "verified_applied"),
        ("ok", "another", "indeterminate"),
        ("timeout", None, "indeterminate"),
        ("error", None, "indeterminate"),
        ("rejected", None, "verified_not_applied"),
    ],
)
def test_what_the_transport_alone_shows(run, status, receipt, verdict):
    run.intend()
    run.hear(status, receipt_hash=receipt)
    assert run.history("effect", "pay") == ["pending", verdict]


@pytest.mark.parametrize(
    ("status", "matches", "probe", "verdict"),
    [
        ("timeout", 1, {"authoritative": False}, "verified_applied"),
        ("timeout", 2, {}, "duplicate_effect"),
        ("timeout", 0, {}, "verified_not_applied"),
        ("ok", 0, {}, "false_success"),
        ("ok", 0, {"authoritative": False}, "accepted"),
        ("timeout", 0, {"as_of": 9}, "indeterminate"),
        ("timeout", 2, {"request_hash": "another"}, "indeterminate"),
    ],
)
def test_what_a_probe_proves(run, status, matches, probe, verdict):
    run.intend()
    run.at(10).hear(status)
    run.at(20).probe(matches, **probe)
    assert run.standing == verdict


def test_an_unanswered_intent_becomes_doubtful_and_then_critical(run):
    run.intend()
    assert run.at(100).dated("effect", "pay") == ("indeterminate", 30)
    assert run.at(700).dated("effect", "pay") == ("indeterminate", 630)
    assert [change.severity for change in run.records("effect", "pay")] == ["ok", "warning", "critical"]


def test_retries_do_not_put_off_the_call_for_a_person(run):
    for attempt in range(1, 7):
        run.at(100 * (attempt - 1)).intend(attempt=attempt)
        run.hear("timeout")
    assert run.at(650).dated("effect", "pay") == ("indeterminate", 600)


@pytest.mark.parametrize(
    ("first", "retry", "hazard"),
    [
        ({}, {"idempotency_key": "new"}, "key_changed"),
        ({}, {"request_hash": "new"}, "request_changed"),
        ({"key_expires_at": 5}, {"key_expires_at": 500}, "key_expired"),
        ({"idempotency_key": None}, {"idempotency_key": None}, "no_key"),
    ],
)
def test_an_unsafe_retry_stays_whatever_is_verified_later(run, first, retry, hazard):
    run.intend(**first)
    run.hear("timeout")
    run.at(10).intend(**retry)
    run.probe(1)
    assert (run.standing, run.last("effect", "pay").evidence["hazard"]) == ("unsafe_retry", hazard)


@pytest.mark.parametrize("fields", [{}, {"idempotency_key": None, "repeat_safe": True}])
def test_a_retry_with_the_same_key_or_of_an_upsert_is_safe(run, fields):
    run.intend(**fields)
    run.hear("timeout")
    run.intend(**fields)
    assert run.standing == "pending"


def test_proof_of_absence_permits_one_retry_without_a_key(run):
    run.intend(idempotency_key=None)
    run.hear("timeout")
    run.at(5).probe(0)
    run.at(6).intend(idempotency_key=None)
    assert run.standing == "pending"
    run.intend(idempotency_key=None)
    assert run.standing == "unsafe_retry"


def test_the_same_attempt_again_is_a_retry_only_after_a_restart(run):
    run.intend(idempotency_key=None, attempt=1)
    run.intend(idempotency_key=None, attempt=1)
    assert run.standing == "pending"
    run.run_started()
    run.intend(idempotency_key=None, attempt=1)
    assert run.standing == "unsafe_retry"


def test_effects_outlive_a_stop_and_a_fresh_start(run):
    run.intend()
    run.run_stopped(cause="timeout")
    run.run_started()
    run.intend(idempotency_key="new")
    assert run.standing == "unsafe_retry"


def test_a_resolution_with_no_subject_closes_only_what_needs_a_person(run):
    run.intend()
    run.probe(2)
    run.intend(operation_id="mail")
    run.resolution(check="effect", by="finance")
    assert (run.standing, run.verdict("effect", "mail")) == ("resolved", "pending")
    assert run.last("effect", "pay").run_severity == "info"


def test_settled_effects_make_room_silently_and_open_ones_are_kept(run):
    run.intend()
    for number in range(3 * MAX_SUBJECTS):
        run.intend(operation_id=f"mail {number}")
        run.effect_transport(operation_id=f"mail {number}", status="ok", receipt_hash="h")
    assert len(run.state.effects.entries) == MAX_SUBJECTS
    assert "expired" not in {change.to for change in run.changes}
    assert run.at(100).standing == "indeterminate"


def test_dropping_an_open_effect_is_reported(run):
    run.intend()
    for number in range(MAX_SUBJECTS):
        run.intend(operation_id=f"mail {number}")
    assert (run.standing, run.last("effect", "pay").evidence["dropped"]) == ("expired", True)


def test_a_verdict_that_rests_on_a_missing_event_says_that_events_were_lost(run):
    run.intend()
    run.gap(lost=3)
    doubt = run.at(100).last("effect", "pay")
    assert doubt.evidence["events_lost"] == 3
    assert "events were lost" in doubt.reason


@pytest.mark.parametrize(("attempts", "verdict"), [((1, 2, 1), "pending"), ((1, 3, 2), "unsafe_retry")])
def test_an_earlier_intent_sent_again_is_no_retry(run, attempts, verdict):
    first, second, late = attempts
    run.intend(attempt=first, idempotency_key=None)
    run.hear("rejected")
    run.intend(attempt=second, idempotency_key=None)
    run.intend(attempt=late, idempotency_key=None)
    assert run.standing == verdict


def test_a_resolution_does_not_cover_a_further_unsafe_retry():
    run = Timeline()
    for key in ("first", "second"):
        run.effect_intent(operation_id="pay", request_hash="h", idempotency_key=key)
    run.resolution(check="effect", subject="pay", by="on-call")
    run.effect_intent(operation_id="pay", request_hash="h", idempotency_key="second")
    assert run.verdict("effect", "pay") == "resolved"
    run.effect_intent(operation_id="pay", request_hash="h", idempotency_key="third")
    assert run.history("effect", "pay") == ["pending", "unsafe_retry", "resolved", "unsafe_retry"]


def test_a_resolution_does_not_cover_a_further_duplicate():
    run = Timeline()
    run.effect_probe(operation_id="pay", matches=2, authoritative=True)
    run.resolution(check="effect", subject="pay", by="on-call")
    for matches, verdict in [(2, "resolved"), (3, "duplicate_effect")]:
        run.effect_probe(operation_id="pay", matches=matches, authoritative=True)
        assert run.verdict("effect", "pay") == verdict


@pytest.mark.parametrize(
    ("first", "probed", "verdict"),
    [
        ("timeout", False, "indeterminate"),
        (None, False, "indeterminate"),
        ("ok", False, "accepted"),
        ("rejected", False, "verified_not_applied"),
        ("timeout", True, "verified_not_applied"),
    ],
)
def test_a_rejected_retry_says_nothing_of_an_earlier_attempt(first, probed, verdict):
    run = Timeline()
    for attempt, status in enumerate([first, "rejected", "rejected"], start=1):
        run.at(attempt).effect_intent(operation_id="pay", request_hash="h", idempotency_key="k")
        if status:
            run.effect_transport(operation_id="pay", status=status)
        if probed and attempt == 1:
            run.effect_probe(operation_id="pay", matches=0, authoritative=True)
    assert run.verdict("effect", "pay") == verdict
