"""Seeded streams of events, shaped as the Python client sends them. Each yields a key and a value."""

import itertools
import math
import random
import time

import orjson

from runvitals.tables.policy import parse_policy

POLICY_TEXT = 'name = "bench"\ntick_grace_s = 86400\n'
"""The baselines have no timers, so no run may fall silent in the minutes that the benchmark takes."""
POLICY = parse_policy(POLICY_TEXT)

MEDIAN_STEPS = 18
STUCK_SHARE = 0.08
CHAIN_RUNS, CHAIN_EVERY = 4, 20
TOOLS = ("search", "read_file", "edit_file", "run_tests", "http_get", "query_db")
NORMALIZER = "v1.0a1b2c3d"


def mixed(live_runs, clock=time.time, seed=1):
    """Runs of every kind, interleaved at random and without end: a new one replaces each that ends."""
    chance = random.Random(seed)
    numbers = itertools.count()

    def one_run_after_another():
        while True:
            number = next(numbers)
            run_id, root = (f"run-{seed}-{each:08d}" for each in (number, number - number % CHAIN_EVERY))
            key, links = run_id.encode(), {}
            if number % CHAIN_EVERY < CHAIN_RUNS:
                links = {"chain_id": root} | ({} if run_id == root else {"parent_run_id": root})
            for event in _run(chance, clock, links):
                yield key, orjson.dumps(event | {"run_id": run_id, "ts": clock(), "id": _digest(chance)})

    slots = [one_run_after_another() for _ in range(live_runs)]
    yield from map(next, slots)
    while True:
        yield next(chance.choice(slots))


def starts(live_runs):
    """The `run_started` of each run that `steps` goes on with."""
    chance = random.Random(1)
    for run_id in map(stepping_run_id, range(live_runs)):
        start = _start(chance, time.time, is_checked=False) | {"run_id": run_id, "ts": time.time()}
        yield run_id.encode(), orjson.dumps(start)


def steps(live_runs, step_numbers):
    """One action of every run in turn, each with a new id, result and progress: all that a run remembers."""
    template = (
        b'{"type":"action","run_id":"%s","ts":%.3f,"id":"%016x","tool":"%s","signature":"%016x",'
        b'"result":"%016x","progress":"%016x","normalizer":"' + NORMALIZER.encode() + b'"}'
    )
    keys = [stepping_run_id(number).encode() for number in range(live_runs)]
    for step in step_numbers:
        now, tool = time.time(), TOOLS[step % len(TOOLS)].encode()
        for digest, key in enumerate(keys, start=step << 32):
            yield key, template % (key, now, digest, tool, digest, digest, digest)


def past_clock(events):
    """For a log that is written at once: it goes at 5,000 events a second, and stays behind the real time."""
    began_at = time.time() - 2 * events / 5_000
    return (began_at + reading / 5_000 for reading in itertools.count()).__next__


def stepping_run_id(number):
    return f"run-{number:08d}"


def _digest(chance):
    return f"{chance.getrandbits(64):016x}"


def _run(chance, clock, links):
    length = math.ceil(chance.lognormvariate(math.log(MEDIAN_STEPS), 0.8))
    stuck_from = chance.randrange(length) if chance.random() < STUCK_SHARE else math.inf
    cycle = [_call(chance) for _ in range(chance.randint(1, 3))]
    is_checked = chance.random() < 0.5
    yield _start(chance, clock, is_checked) | links
    for step in range(length):
        call = cycle[step % len(cycle)] if step >= stuck_from else _call(chance)
        yield {"type": "action_started", "call_id": str(step), "tool": call["tool"]}
        for share, episode in _EPISODES:
            if step < stuck_from and chance.random() < share:
                yield from episode(chance, clock)
        yield call | {"call_id": str(step)}
        if chance.random() < 0.2:
            yield {"type": "heartbeat"}
    yield {"type": "run_stopped", "cause": "natural" if stuck_from == math.inf else "step_cap"}
    if is_checked:
        yield {"type": "outcome", "verified": chance.random() < 0.95, "source": "destination"}


def _start(chance, clock, is_checked):
    start = {
        "type": "run_started",
        "agent": chance.choice(("researcher", "coder", "support")),
        "task_class": chance.choice(("short", "long")),
        "labels": {"team": chance.choice(("search", "billing")), "env": "prod"},
        "expects_outcome": is_checked,
    }
    if chance.random() < 0.5:
        start |= {"deadline_at": clock() + 3600, "estimated_remaining_s": 600}
    return start


def _call(chance):
    call = {"type": "action", "tool": chance.choice(TOOLS), "normalizer": NORMALIZER}
    call |= {"signature": _digest(chance), "result": _digest(chance), "tokens": chance.randint(50, 4000)}
    if chance.random() < 0.05:
        call["error_class"] = "not_found"
    elif chance.random() < 0.2:
        call["progress"] = _digest(chance)
    return call


def _effect(chance, clock):
    operation, request = {"operation_id": _digest(chance)}, _digest(chance)
    yield operation | {"type": "effect_intent", "request_hash": request, "idempotency_key": _digest(chance)}
    if chance.random() < 0.9:
        yield operation | {"type": "effect_transport", "status": "ok", "receipt_hash": request}
    else:
        yield operation | {"type": "effect_transport", "status": "timeout"}
        yield operation | {"type": "effect_probe", "matches": 1, "authoritative": True}


def _approval(chance, clock):
    lease = {"lease_id": _digest(chance)}
    terms = {"kind": "approval", "owner": "on-call", "expires_at": clock() + 900, "resume_ref": "ticket"}
    yield lease | terms | {"type": "lease"}
    yield lease | {"type": "lease_released"}


def _retry(chance, clock):
    yield {"type": "retry_policy", "name": "http", "errors": ["*"], "max_attempts": 4, "interval_s": 0.1}
    yield _call(chance) | {"error_class": "rate_limited", "attempt": 1, "retry_policy": "http"}


def _user_input(chance, clock):
    yield {"type": "user_input"}


def _progress(chance, clock):
    yield {"type": "progress", "progress": _digest(chance), "estimated_remaining_s": 300}


_EPISODES = ((0.02, _effect), (0.005, _approval), (0.01, _retry), (0.03, _user_input), (0.05, _progress))
"""Each with the share of steps that have it."""
