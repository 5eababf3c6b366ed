"""From events, through the real fold, to figures."""

import random
from collections import Counter

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.analysis.calibrate.statistics import difference, share
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.analysis.trends.question import Question, span_of
from runvitals.streams.analysis.trends.summing import sum_up
from runvitals.streams.log import Arrival
from runvitals.streams.storage.history import tables_of_replay
from runvitals.wire import event_from_fields
from tests.trends.fleet import HOUR_S, LOOP_TOKENS, LOOP_USD, run, week

MONDAY = 1_772_409_600
CALL = {"type": "action", "tool": "search", "signature": "q", "result": "nothing", "tokens": 10}


def trends_of(runs, **question):
    arrivals = (Arrival(event_from_fields(event), event["ts"]) for events in runs for event in events)
    with tables_of_replay(arrivals, Replay()) as store:
        return sum_up(store, Question(**question))


def story(*events, run_id="r"):
    events = [{"type": "run_started", "expects_outcome": False}, *events]
    return [{"run_id": run_id, "ts": MONDAY + second, **event} for second, event in enumerate(events)]


def some(count, fate, name, **start):
    return [run(f"{name}-{fate}-{number}", MONDAY, fate, **start) for number in range(count)]


def test_a_week_adds_up_to_what_happened():
    fates, runs = zip(*week(600, MONDAY), strict=True)
    fates, trends = Counter(fates), trends_of(runs)
    assert {alarm.name: (alarm.runs, alarm.of) for alarm in trends.alarms} == {
        "any": (600 - fates["finished"], 600),
        "stuck_loop": (fates["looped"], 600),
        "undelivered": (fates["looped"], 600),
        "bounded_stop": (fates["capped"], 600),
    }
    assert [sum(point.runs for point in alarm.series) for alarm in trends.alarms] == [
        alarm.runs for alarm in trends.alarms
    ]
    assert sum(tool.runs for tool in trends.tools) == fates["looped"]
    assert (
        trends.loops.total.tokens
        == sum(one.tokens for one in trends.loops.agents)
        == fates["looped"] * LOOP_TOKENS
    )
    assert trends.loops.total.usd == pytest.approx(fates["looped"] * LOOP_USD)
    assert (trends.step_s, trends.labels[0].name) == (6 * HOUR_S, "version=v2")


def test_a_run_counts_while_it_goes_and_an_alarm_when_it_is_raised():
    runs = [
        run("before", MONDAY - 100, "looped"),
        run("across", MONDAY - 5, "looped"),
        run("after", MONDAY + 61),
    ]
    trends = trends_of(runs, since=MONDAY, until=MONDAY + 60)
    assert trends.all.run_ids == trends.alarms[0].run_ids == ["across"]
    later = trends_of(runs, since=MONDAY + 5, until=MONDAY + 60)
    assert (later.all.runs, [alarm.name for alarm in later.alarms], later.loops.total.loops) == (
        1,
        ["any", "undelivered"],
        1,
    )


def test_one_bad_run_does_not_outrank_a_bad_agent():
    runs = [
        *some(1, "looped", "a", agent="once"),
        *some(5, "looped", "b", agent="often"),
        *some(30, "finished", "b", agent="often"),
    ]
    assert [row.name for row in trends_of(runs).agents] == ["often", "once"]


def test_labels_that_a_later_start_adds_are_counted():
    runs = [story(*[CALL] * 4, {"type": "run_started", "labels": {"version": "v2"}}), run("other", MONDAY)]
    assert trends_of(runs, labels=("version=v2",)).all.run_ids == ["r"]


LEASE = {"type": "lease", "lease_id": "l", "kind": "dependency", "owner": "o", "expires_at": MONDAY + 99}
STOP = {"type": "run_stopped", "cause": "natural"}


@pytest.mark.parametrize(
    ("events", "loops", "tokens", "still_open"),
    [
        ([*[CALL] * 30, STOP], 1, 290, 0),
        ([CALL] * 30, 1, 290, 1),
        ([*[CALL] * 5, LEASE, {"type": "lease_released", "lease_id": "l"}, *[CALL] * 5, STOP], 1, 90, 0),
        (
            [
                *[CALL] * 5,
                STOP,
                {"type": "run_started"},
                *[CALL | {"signature": "s", "result": "other"}] * 6,
                STOP,
            ],
            2,
            90,
            0,
        ),
    ],
    ids=["to its end", "still going", "covered and back", "one in each life"],
)
def test_each_token_of_a_loop_counts_once(events, loops, tokens, still_open):
    found = trends_of([story(*events)]).loops
    assert (found.total.loops, found.total.tokens, found.total.usd, found.still_open) == (
        loops,
        tokens,
        None,
        still_open,
    )


def test_a_loop_that_reports_no_cost_is_not_called_free():
    loops = trends_of([story(*[CALL | {"tokens": None}] * 5)]).loops
    assert (loops.total.tokens, loops.without_cost, loops.runs) == (None, 1, [])


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ((1, 20), (3, 20), "unclear"),
        ((2, 60), (20, 60), "worse"),
        ((20, 60), (2, 60), "better"),
        ((5, 5), (0, 0), "unclear"),
    ],
)
def test_only_a_clear_difference_is_a_finding(old, new, finding):
    runs = []
    for value, (looped, total) in {"v1": old, "v2": new}.items():
        runs += some(looped, "looped", value, labels={"v": value}) + some(
            total - looped, "finished", value, labels={"v": value}
        )
    row = trends_of(runs, compare=("v=v1", "v=v2")).comparison[0]
    assert ((row.first.runs, row.first.of), (row.second.runs, row.second.of), row.finding) == (
        old,
        new,
        finding,
    )


def test_the_interval_of_a_difference_is_newcombes():
    """With its continuity correction, for 56 of 70 against 48 of 80."""
    assert difference(share(48, 80), share(56, 70)) == pytest.approx((0.0428, 0.3422), abs=1e-4)


@pytest.mark.parametrize(
    ("old_runs", "new_runs", "rate"), [(200, 200, 0.2), (1000, 10, 0.005), (30, 30, 0.1)]
)
def test_noise_passes_for_a_change_in_under_one_report_in_twenty(old_runs, new_runs, rate):
    dice, rows, reports = random.Random(1), 6, 200

    def is_found():
        old, new = (
            share(sum(dice.random() < rate for _ in range(runs)), runs) for runs in (old_runs, new_runs)
        )
        low, high = difference(old, new, rows)
        return low > 0 or high < 0

    assert sum(any(is_found() for _ in range(rows)) for _ in range(reports)) <= reports / 20


@pytest.mark.parametrize("last", ["24h", "1d", " 1440 MIN "])
def test_a_span_counts_back(last):
    assert span_of(last, None, None, MONDAY) == (MONDAY - 86_400, MONDAY)


@pytest.mark.parametrize("pair", [("a=1", "b=1"), ("a=1", "a=1"), ("a=1",), ("v1", "v2")])
def test_only_two_values_of_one_label_are_compared(pair):
    with pytest.raises(RunvitalsError, match="version=v"):
        Question(compare=pair)


def test_the_values_of_a_label_are_offered_in_the_order_in_which_they_came():
    runs = [
        run(name, MONDAY + 60 * place, labels={"v": name}) for place, name in enumerate(["v9", "v10", "a"])
    ]
    assert trends_of(runs).comparable == {"v": ["v9", "v10", "a"]}
