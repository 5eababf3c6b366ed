"""Which runs and labels take part."""

from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.labels import Label
from runvitals.streams.log import Truncation
from tests.calibrate.histories import arrivals, calibrated, fresh, run, same

HEADLESS = arrivals(run("whole", fresh(2), gap_s=1) + run("headless", fresh(2), gap_s=1)[1:])


def test_a_run_whose_start_retention_may_have_taken_is_left_out_with_its_label():
    history = read_history([*HEADLESS, Truncation("topic")], [Label("headless", "fine", None, "labels:2")])

    assert [each.run_id for each in history.runs] == ["whole"]
    assert (history.without_start, history.stray_labels) == (["headless"], [])


def test_in_a_whole_history_any_event_may_open_a_run():
    assert [each.run_id for each in read_history(HEADLESS).runs] == ["whole", "headless"]


def test_a_redelivered_event_is_one_step():
    steps = [step | {"id": f"e{n}"} for n, step in enumerate(fresh(3))]
    (recorded,) = read_history(arrivals(run("r", steps + steps))).runs

    assert (recorded.steps, recorded.tokens_after(1)) == (3, 200)


def test_a_long_batch_that_is_sent_again_counts_once():
    steps = [step | {"id": f"e{n}"} for n, step in enumerate(fresh(300))]
    start, *batch, stop = arrivals(run("r", steps, gap_s=0.01))
    resent = [arrival._replace(observed_at=stop.observed_at) for arrival in batch]
    (recorded,) = read_history([start, *batch, *resent, stop]).runs

    assert (recorded.steps, recorded.dearest_task["budget_tokens"]) == (300, 30_000)


def test_a_run_is_its_last_agents_as_in_its_verdicts():
    (recorded,) = read_history(
        arrivals(run("r", [{"type": "run_started", "agent": "billing"}], agent="triage"))
    ).runs

    assert recorded.agent == "billing"


def test_steps_count_on_when_a_run_begins_afresh():
    calibration = calibrated(run("job", fresh(10)) + run("job", same(6)))

    assert calibration.under_start.flags["job"].step == 14


def test_an_id_in_another_letter_case_finds_its_run_only_if_that_is_beyond_doubt():
    events = run("café", []) + run("beta", []) + run("BETA", []) + run("gamma", [])
    names = ["Cafe\u0301", "Beta", "Gamma", "gamma"]
    history = read_history(arrivals(events), [Label(name, "fine", None, name) for name in names])

    assert [each.truth for each in history.runs] == ["fine", None, None, "fine"]
    assert [stray.place for stray in history.stray_labels] == ["Beta", "Gamma"]
