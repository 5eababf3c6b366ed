from runvitals.events import Heartbeat, UserInput
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Arrival, ClockReading, Truncation
from runvitals.tables.handlers import HANDLERS
from runvitals.verdicts import encode_verdict
from tests.support.random_history import HASTY_POLICY, random_history


def beat(run_id, at):
    return Arrival(Heartbeat(run_id=run_id, ts=at), at)


def test_moving_quiet_runs_to_disk_changes_no_verdict(monkeypatch):
    history = random_history(1, 2000, [f"run {number}" for number in range(60)])
    in_memory = sorted(map(encode_verdict, Replay(HASTY_POLICY).run(history)))
    monkeypatch.setattr("runvitals.streams.spilling.FIRST_SWEEP_AFTER", 2)
    assert sorted(map(encode_verdict, Replay(HASTY_POLICY).run(history))) == in_memory


def test_a_run_later_in_the_file_is_not_silent_because_of_an_earlier_runs_clock():
    items = [beat("old", 1000), beat("new", 900_000), beat("old", 1100), beat("old", 1200)]
    (silence,) = [change for change in Replay().run(items) if change.to == "unreachable"]
    assert (silence.run_id, silence.evidence["last_event_at"]) == ("old", "1970-01-01T00:20:00Z")


def test_a_topics_tick_moves_the_clock():
    assert [change.to for change in Replay().run([beat("r", 1000), ClockReading(1900)])][-1] == "unreachable"


def test_runs_with_no_start_are_counted_only_where_history_was_cut():
    whole, cut = Replay(), Replay()
    list(whole.run([beat("r", 1000)]))
    list(cut.run([Truncation("topic"), beat("r", 1000)]))
    assert (whole.runs_without_start, cut.runs_without_start) == (0, 1)


def test_a_fold_that_raises_is_a_rejection_and_costs_no_other_run(monkeypatch):
    monkeypatch.setitem(HANDLERS, UserInput, lambda *_: 1 / 0)
    rejections = []
    items = [Arrival(UserInput(run_id="broken", ts=1000), 1000), beat("sound", 1001)]
    closed, *others = Replay(on_rejection=rejections.append).run(items)
    assert (closed.run_id, closed.to, closed.evidence["run_closed"]) == ("broken", "expired", "fold_failed")
    assert {change.run_id for change in others} == {"sound"}
    assert [rejection.place for rejection in rejections] == ["run broken"]
