"""A fleet's history whose truth is known, as events and as a store that the real fold has judged."""

import json
import random
from contextlib import closing
from itertools import count

from runvitals.streams.log import Arrival
from runvitals.streams.log.lateness import Judged
from runvitals.streams.storage.database import open_store
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.store import Store
from runvitals.tables.engine import judge
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.times import parse_time
from runvitals.wire import event_from_fields

HOUR_S, WEEK_S = 3600, 7 * 86_400
LOOP_TOKENS, LOOP_USD = 6000, 0.06
"""Six calls that bring nothing new."""


def run(run_id, at, fate="finished", tool="search", **start):
    """`fate` is `finished`, `looped` or `capped`. It takes under 20 s, and stops."""
    events = [{"type": "run_started", "expects_outcome": False, **start}]
    events.append({"type": "action", "tool": tool, "signature": "q", "result": "nothing"})
    if fate == "looped":
        events += [
            {"type": "model_call", "input_tokens": 900, "output_tokens": 100, "cost_usd": 0.01},
            events[1],
        ] * 6
    events.append({"type": "run_stopped", "cause": "step_cap" if fate == "capped" else "natural"})
    return [{"run_id": run_id, "ts": at + second, **event} for second, event in enumerate(events)]


def week(runs, end):
    """Yields each run's fate and events. `version=v2` comes halfway, and loops four times as often."""
    dice = random.Random(1)
    for number in range(runs):
        is_new = number > runs / 2 and dice.random() < 0.6
        luck, agent = dice.random(), dice.choice(["researcher", "coder", "support", "checkout", "triage"])
        fate = "looped" if luck < (0.12 if is_new else 0.03) else "capped" if luck > 0.96 else "finished"
        labels = {"version": "v2" if is_new else "v1", "team": f"team-{number % 7}"}
        at = int(end - WEEK_S + HOUR_S + (WEEK_S - HOUR_S - 60) * number / runs)
        tool = dice.choice(["search", "fetch", "run_tests"])
        yield fate, run(f"run-{number}", at, fate, tool, agent=agent, labels=labels)


def write_file(path, runs):
    path.write_text("".join(f"{json.dumps(event)}\n" for events in runs for event in events))
    return path


def write_store(data, runs):
    data.mkdir(parents=True)
    with closing(open_store(data)) as db:
        indexer, offsets = Indexer(Store(db)), count()
        with indexer.transaction():
            for events in runs:
                arrivals = [Arrival(event_from_fields(event), event["ts"]) for event in events]
                indexer.store.add_events(arrivals)
                changes = judge(arrivals, DEFAULT_POLICY)
                indexer.add(
                    arrivals + [(Judged(one, 0), parse_time(one.at), 0, next(offsets)) for one in changes]
                )
    return data
