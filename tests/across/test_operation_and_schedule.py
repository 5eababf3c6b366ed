import pytest

from runvitals.tables.policy import InvalidSettings, parse_policy
from tests.across.fleet import Fleet


def refund(fleet, run_id, **fields):
    fleet.send(run_id, "effect_intent", **{"operation_id": "refund:1", "request_hash": "h"} | fields)


@pytest.mark.parametrize(
    ("first", "second", "apart_s", "is_repeat"),
    [
        ({}, {}, 3599, True),
        ({}, {}, 3600, False),
        ({"idempotency_key": "a"}, {"idempotency_key": "b"}, 1, True),
        ({"idempotency_key": "a"}, {"idempotency_key": "a"}, 1, False),
        ({}, {"repeat_safe": True}, 1, False),
        ({}, {"request_hash": "other"}, 1, False),
        ({"late_s": 700}, {}, 1, False),
        ({}, {"late_s": 700}, 1, False),
    ],
)
def test_what_is_a_repeat(first, second, apart_s, is_repeat):
    fleet = Fleet()
    refund(fleet, "first", **first)
    refund(fleet.at(apart_s), "second", **second)
    assert [one.run_id for one in fleet.incidents()] == ["second"] * is_repeat


@pytest.mark.parametrize(("statuses", "is_repeat"), [(["rejected"], False), (["rejected", "ok"], True)])
def test_an_attempt_that_stands_as_not_applied_may_be_made_again(statuses, is_repeat):
    fleet = Fleet()
    refund(fleet, "first")
    for status in statuses:
        fleet.send("first", "effect_transport", operation_id="refund:1", status=status)
    refund(fleet.at(1), "second")
    assert bool(fleet.story()) == is_repeat


def test_a_runs_own_retry_and_a_report_of_its_receipt_are_no_repeat():
    fleet = Fleet()
    refund(fleet, "first")
    refund(fleet.at(1), "first")
    fleet.send("second", "effect_transport", operation_id="refund:1", status="ok")
    fleet.send("second", "effect_probe", operation_id="refund:1", matches=1, authoritative=True)
    assert fleet.story() == []


def test_a_repeat_stays_until_it_is_resolved_and_a_further_one_is_then_news():
    fleet = Fleet()
    for at, run_id in enumerate("abc"):
        refund(fleet.at(at), run_id)
    fleet.at(10).resolve("operation", "refund:1")
    refund(fleet.at(20), "d")
    repeats = [("repeated_effect", at) for at in (1, 2)]
    assert fleet.story() == [*repeats, ("resolved", 10), ("repeated_effect", 20)]


HOURLY = '[schedule.job]\nagent = "job"\ncron = "0 * * * *"\n'


@pytest.mark.parametrize(
    ("policy", "starts", "story"),
    [
        (HOURLY, [], []),
        (HOURLY, [0, 4200], [("missed", 7800)]),
        (HOURLY, [0, 4201], [("missed", 4200), ("cleared", 4201), ("missed", 7800)]),
        (HOURLY, [0, 3540], [("missed", 7800)]),
        (HOURLY, [0, 3539], [("missed", 4200)]),
        (HOURLY.replace('cron = "0 * * * *"', "every_s = 1000"), [0, 500], [("missed", 2100)]),
        (HOURLY.replace("0 * * * *", "0 11 * * *") + 'timezone = "Europe/Paris"', [0], [("missed", 7800)]),
        (HOURLY + 'labels = {team = "other"}', [0], []),
    ],
)
def test_when_a_job_is_missed(policy, starts, story):
    fleet = Fleet(policy)
    for at in starts:
        fleet.at(at).start(f"run at {at}", agent="job")
    assert fleet.story(until=10_000) == story


def test_a_schedule_outlasts_retention_and_history_begins_no_watch():
    monthly = '[schedule.job]\nagent = "job"\nevery_s = 2_600_000\ngrace_s = 0'
    live, published = Fleet(monthly), Fleet(monthly)
    live.start("run", agent="job")
    published.start("run", agent="job", late_s=700)
    assert (live.story(until=10**8), published.story(until=10**8)) == ([("missed", 2_600_000)], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cron = "0 * * * *"', "schedule.job.agent: missing"),
        ('agent = "a"', "schedule.job.cron: give either cron or every_s"),
        ('agent = "a"\ncron = "61 * * * *"', "schedule.job.cron: bad minute"),
        ('agent = "a"\ncron = "0 * * * *"\ntimezone = "Paris"', "schedule.job.timezone: unknown"),
        ('agent = "a"\nevery = 5', "did you mean every_s"),
    ],
)
def test_a_mistake_in_a_schedule_names_its_key(text, message):
    with pytest.raises(InvalidSettings, match=message):
        parse_policy(f"[schedule.job]\n{text}")


def test_a_rejection_that_arrives_in_one_batch_with_the_next_run_is_weighed_first():
    fleet = Fleet()
    refund(fleet, "z", late_s=3)
    fleet.send("z", "effect_transport", operation_id="refund:1", status="rejected", late_s=2)
    refund(fleet, "a", late_s=1)
    assert fleet.story() == []
