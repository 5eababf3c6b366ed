from typing import get_args, get_origin

import pytest
from msgspec import Struct
from msgspec.structs import fields

from runvitals.tables.clock import FixedTime, RunTime, StatedTime
from runvitals.tables.codec import encode_run
from runvitals.tables.policy import parse_policy
from runvitals.tables.run import Run
from tests.support.timeline import START, Timeline, fresh

HOUR, DAY = 3600, 86400


@pytest.fixture
def run():
    return Timeline()


def test_history_published_late_is_not_taken_for_silence(run):
    run.now = DAY
    for minute in range(60):
        run.at(DAY + minute).progress(ts=60 * minute, progress=f"row {minute}")
    assert (run.history("loop"), run.history("deadline")) == (["working"], ["uncertain"])


def test_a_later_source_time_fires_the_timers_that_it_passes(run):
    run.now = DAY
    run.run_started(ts=0, deadline_at=100)
    run.heartbeat(ts=2000)
    assert [(change.to, change.at[11:]) for change in run.changes[2:]] == [
        ("deadline_exceeded", "09:01:40Z"),
        ("unreachable", "09:15:00Z"),
        ("working", "09:33:20Z"),
    ]


def test_an_event_within_the_grace_forestalls_its_timer(run):
    run.run_started(deadline_at=100)
    run.at(104).run_stopped(ts=99, cause="aborted")
    assert "deadline_exceeded" not in run.history("deadline")


def test_a_runs_clock_never_goes_back(run):
    run.at(50).heartbeat()
    run.run_stopped(ts=10, cause="aborted")
    assert run.dated("stop") == ("bounded_stop", 50)


def test_a_clock_far_ahead_counts_as_observed_and_makes_the_deadline_uncertain(run):
    run.run_started(deadline_at=500, estimated_remaining_s=10)
    run.progress(progress="first")
    run.at(10).heartbeat(ts=1000)
    assert run.dated("deadline") == ("uncertain", 10)
    run.at(20).heartbeat()
    assert run.dated("deadline") == ("working", 20)


def test_a_run_with_no_clock_has_no_timer_but_its_retention(run):
    run.calls("aaaa", result="same", clockless=True)
    assert run.at(7 * DAY).history("loop") == ["working", "stuck_loop"]
    assert run.at(7 * DAY + 6).verdict("loop") == "expired"
    assert {change.at for change in run.changes} == {"1970-01-01T00:00:00Z"}


def test_a_redelivered_id_counts_once_among_the_last_64_whatever_its_time(run):
    for number in range(200):
        run.at(number).calls("a", result="same", id=fresh(number))
    for number in range(136, 200):
        run.at(DAY).calls("a", result="same", id=fresh(number))
    assert run.state.task.steps == 200


@pytest.mark.parametrize("ahead_s", [0, 500])
@pytest.mark.parametrize("before", [0, 31, 33, 3000])
def test_a_batch_of_1024_events_counts_once_if_resent_within_ten_minutes(run, before, ahead_s):
    def send_batch():
        for number in range(1024):
            run.calls("a", result=fresh, id=f"batch {number}", ts=number / 100 + ahead_s * (number == 5))

    for number in range(before):
        run.heartbeat(id=fresh(number))
    send_batch()
    run.at(600)
    send_batch()
    assert run.state.task.steps == 1024


def test_a_slow_run_keeps_few_ids(run):
    for minute in range(2000):
        run.at(60 * minute).heartbeat(id=fresh(minute))
    assert len(encode_run(run.state)) < 2000


@pytest.mark.parametrize("slow_from", [0, 100])
def test_a_slow_clock_that_is_put_right_raises_nothing(run, slow_from):
    def ts():
        return run.now - 3 * HOUR * (slow_from <= run.now < 2000)

    run.run_started(ts=ts(), deadline_at=ts() + HOUR)
    for second in range(2100):
        run.at(second).heartbeat(ts=ts())
        if second % 500 == 0 and second < 2000:
            run.progress(ts=ts(), progress=fresh(second))
    assert {change.severity for change in run.changes} == {"ok", "info"}
    assert run.at(HOUR + 10).dated("deadline") == ("deadline_exceeded", HOUR)


def test_every_wait_keeps_its_length_when_a_slow_clock_is_put_right(run):
    slow = {"ts": -3 * HOUR}
    run.effect_intent(operation_id="pay", request_hash="h", **slow)
    run.cancel_requested(target="child", **slow)
    run.lease(lease_id="l", kind="dependency", owner="ci", expires_at=100 - 3 * HOUR, **slow)
    run.at(5).heartbeat(ts=5 - 3 * HOUR)
    run.at(10).heartbeat()
    run.at(200)
    dates = [run.dated("effect", "pay"), run.dated("cancel", "child"), run.dated("loop")]
    assert dates == [("indeterminate", 30), ("unacknowledged", 30), ("working", 100)]


def test_late_history_that_reaches_the_present_keeps_its_silences(run):
    for ts in (0, 60, DAY):
        run.at(DAY).heartbeat(ts=ts)
    assert run.history("loop") == ["working", "unreachable", "working"]


def test_a_cleanly_stopped_run_is_forgotten_in_an_hour_without_a_word(run):
    run.run_started(expects_outcome=False)
    run.run_stopped(cause="natural")
    told = len(run.changes)
    assert run.at(HOUR).state is not None
    assert (run.at(HOUR + 6).state, len(run.changes)) == (None, told)


def test_a_troubled_run_is_kept_a_week_and_then_closed(run):
    run.run_stopped(cause="tool_error")
    assert run.at(7 * DAY).verdict("stop") == "failed"
    assert run.at(8 * DAY).dated("stop") == ("expired", 7 * DAY)
    assert (run.last("stop").severity, run.verdict("loop"), run.state) == ("info", "ended", None)


def test_a_valid_lease_outlasts_retention(run):
    run.lease(lease_id="l", kind="dependency", owner="legal", expires_at=30 * DAY)
    assert run.at(29 * DAY).verdict("loop") == "waiting"
    assert run.at(31 * DAY).state is None


def test_a_forgotten_run_id_returns_with_new_record_ids_even_with_no_clock(run):
    run.heartbeat(clockless=True)
    run.at(8 * DAY).heartbeat(clockless=True)
    assert [change.seq for change in run.changes] == [1, 2, 1, 2]
    assert len({change.id for change in run.changes}) == 4


def test_a_run_keeps_the_policy_that_it_began_under(run):
    run.heartbeat()
    began_under, run.policy = run.policy, parse_policy("heartbeat_s = 5\nsilence_s = 10")
    run.heartbeat()
    assert run.at(1000).dated("loop") == ("unreachable", 900)
    assert run.last("loop").policy == began_under.id != run.policy.id


def test_a_run_is_due_when_its_next_timer_and_the_grace_have_passed(run):
    run.run_started(deadline_at=100)
    assert run.state.due_at == START + 105


def cut_off_with_a_duplicate():
    run = Timeline().at(700)
    run.run_started(ts=0)
    run.effect_probe(ts=10, operation_id="pay", matches=2, authoritative=True)
    return run


def test_an_alarm_that_came_late_is_said_again_once_the_run_is_on_time():
    run = cut_off_with_a_duplicate()
    run.heartbeat(ts=500)
    assert run.history("effect", "pay") == ["duplicate_effect"]
    for now in (701, 702):
        run.at(now).heartbeat()
    first, again = run.records("effect", "pay")
    assert (again.previous, again.to, again.evidence["on_time"]) == (first.to, first.to, True)


def test_a_resolution_does_not_make_history_live():
    run = cut_off_with_a_duplicate()
    run.at(701).resolution(check="loop", by="on-call")
    assert run.history("effect", "pay") == ["duplicate_effect"] and run.state.clock.is_late()


def test_numbered_ids_are_known_however_long_the_run():
    run = Timeline()
    for _ in range(2):
        for number in [*range(1, 1500), 1600, 1550]:
            run.calls("a", result=fresh, id=f"#session.{number}")
        run.at(run.now + 800)
    run.calls("a", result=fresh, id="#session.1549")
    run.calls("a", result=fresh, id="#other.1")
    assert run.state.task.steps == 1503 and len(run.state.earlier_ids.ranges) == 5


def unmarked_times(hint, name, seen):
    if hint in (RunTime, StatedTime, FixedTime) or hint in seen:
        return []
    if hint is float:
        return [] if name.endswith(("_s", "usd", "rate", "jitter")) else [name]
    kind = get_origin(hint) or hint
    is_struct = isinstance(kind, type) and issubclass(kind, Struct)
    inner = [(one.type, f"{kind.__name__}.{one.name}") for one in fields(kind)] if is_struct else []
    inner += [(argument, name) for argument in get_args(hint)]
    return [found for one in inner for found in unmarked_times(*one, [*seen, hint])]


def test_every_time_in_a_runs_state_says_whether_it_moves_with_a_slow_clock():
    class Grown(Run):
        prompted_at: float | None = None

    assert unmarked_times(Grown, "", []) == ["Grown.prompted_at"]
