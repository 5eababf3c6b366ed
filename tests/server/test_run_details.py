"""A run's view, against the fold, over random histories."""

from contextlib import closing

import msgspec
import pytest

from runvitals.streams.server.backends.writer import open_writer
from runvitals.streams.server.view.detail import Before, RunDetails
from runvitals.streams.storage.database import open_scratch
from runvitals.streams.storage.store import Store
from runvitals.tables.codec import encode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.tables.story import loop_so_far
from tests.support.random_history import random_history


@pytest.mark.parametrize("events_kept", [10_000, 15], ids=["whole", "cut"])
async def test_it_has_the_folds_figures_though_the_saved_state_trails(events_kept, monkeypatch):
    loops = 0
    for seed in range(25):
        store, run = Store(open_scratch()), None
        with closing(store.db), open_writer(store, "log") as writer:
            details = RunDetails(writer.view, DEFAULT_POLICY, {})
            for offset, arrival in enumerate(random_history(seed, run_ids=["run"])):
                run = RunFold(DEFAULT_POLICY).apply(run, *arrival, [])
                await writer.add_events([(arrival, offset)], events_kept)
                if offset % 10 == 0:
                    await writer.add_states([("run", encode_run(run), offset, arrival.observed_at)])
                if offset % 7 == 0:
                    monkeypatch.setattr("time.time", lambda at=arrival.observed_at + offset: at)
                    shown = msgspec.to_builtins(await details.describe("run", Before()))
                    assert shown["total_steps"] == run.task.steps, (seed, offset)
                    if loop := loop_so_far(run):
                        loops += 1
                        assert loop.items() <= shown["loop"].items(), (seed, offset)
                    else:
                        assert shown["loop"] is None or shown["loop"]["state"] == "over", (seed, offset)
    assert loops > 10
