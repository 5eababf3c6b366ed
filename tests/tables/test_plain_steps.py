"""The short way for a call that brings news leaves a run just as the long way does."""

import random

from runvitals.tables.codec import encode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.loop import steps
from runvitals.tables.policy import build_policy
from runvitals.wire import event_from_fields
from tests.support.random_history import HASTY_POLICY, random_history

SETTINGS = [
    {},
    {},
    {"paced_s": 2},
    {"use_results": False},
    {"stale_repeats": 1, "confirm_windows": 1, "stale_lookback": 32},
    {"clear_steps": 12},
    HASTY_POLICY.document(),
]
ODDITIES = [
    {"acknowledged": True},
    {"found_nothing": True},
    {"slept_s": 30},
    {"count": 3},
    {"access": "add"},
    {"tool": "refund"},
    {"tool": "build"},
    {"signature": None},
    {"result": None},
    {"result": "same"},
    {"progress": "p0", "signature": "s0"},
    {"normalizer": "v2"},
    {"error_class": "busy"},
    {"error_class": "busy", "retry_policy": "api"},
]
RETRY_POLICY = {"type": "retry_policy", "name": "api", "errors": ["*"], "max_attempts": 4, "interval_s": 0}


def mostly_news(seed):
    """Stretches of new results, some of them odd in one way, between the events of a random history."""
    rng = random.Random(seed)
    oddities = rng.sample(ODDITIES, 3)
    for event, observed_at in random_history(seed, 20):
        yield event, observed_at
        common, odd_share = {"run_id": event.run_id, "ts": event.ts}, rng.choice([0.1, 0.1, 0.1, 0.9])
        if rng.random() < 0.2:
            yield event_from_fields(common | RETRY_POLICY), observed_at
        for _ in range(rng.choice([0, 1, 4, 14])):
            call = {"type": "action", "tool": "search", "call_id": "c1", "normalizer": "v1"}
            call |= {"signature": f"s{rng.randrange(3)}", "result": f"r{rng.random()}"}
            call |= {"progress": rng.choice([None] * 5 + [f"p{rng.random()}"])}
            call |= rng.choice(oddities) if rng.random() < odd_share else {}
            yield event_from_fields(common | call), observed_at


def states(history, policy):
    fold, run = RunFold(policy), None
    for event, observed_at in history:
        run = fold.apply(run, event, observed_at, [])
        yield run and encode_run(run)


def test_the_short_way_changes_no_state(monkeypatch):
    short_way, taken = steps.take_plain_step, []

    def counted(*arguments):
        taken.append(short_way(*arguments))
        return taken[-1]

    for seed in range(500):
        history, policy = list(mostly_news(seed)), build_policy(SETTINGS[seed % len(SETTINGS)])
        monkeypatch.setattr(steps, "take_plain_step", lambda *_: False)
        expected = list(states(history, policy))
        monkeypatch.setattr(steps, "take_plain_step", counted)
        assert list(states(history, policy)) == expected, seed
    assert sum(taken) > 1000


def test_a_result_that_only_the_window_remembers_goes_the_long_way(monkeypatch):
    def call(result):
        return {"type": "action", "tool": "search", "signature": "s", "result": result}

    lease = {"type": "lease", "lease_id": "l", "kind": "dependency", "owner": "ops", "expires_at": 9000}
    fields = [{"type": "run_started"}, call("first"), lease, *(call(f"r{n}") for n in range(70))]
    fields += [{"type": "lease_released", "lease_id": "l"}, call("first")]
    history = [(event_from_fields(one | {"run_id": "run", "ts": 1000}), 1000) for one in fields]
    found = list(states(history, build_policy({})))
    monkeypatch.setattr(steps, "take_plain_step", lambda *_: False)
    assert found == list(states(history, build_policy({})))
