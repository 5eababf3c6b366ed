from runvitals.events import Heartbeat, UserInput
from runvitals.tables.engine import Engine
from runvitals.tables.handlers import HANDLERS


def test_time_touches_only_the_runs_that_are_due():
    engine = Engine()
    for number in range(100):
        engine.feed(Heartbeat(run_id=f"run {number}", ts=1000 + number), 1000 + number)
    engine.feed(Heartbeat(run_id="run 0", ts=1100), 1100)
    engine.runs.unsaved.clear()
    changes = engine.advance(1000 + 905 + 2.5)
    assert [(change.run_id, change.to) for change in changes] == [
        ("run 1", "unreachable"),
        ("run 2", "unreachable"),
    ]
    assert engine.runs.unsaved == {"run 1", "run 2"}


def test_a_fold_that_raises_costs_only_its_own_run(monkeypatch, caplog):
    engine = Engine()
    for run_id in ("broken", "sound"):
        engine.feed(Heartbeat(run_id=run_id, ts=1000), 1000)
    monkeypatch.setitem(HANDLERS, UserInput, lambda *_: 1 / 0)
    engine.feed(UserInput(run_id="broken", ts=1001), 1001)
    assert [change.run_id for change in engine.advance(5000)] == ["sound"]
    assert "broken" in caplog.text
