"""Faults of the workers. Each asserts that it happened, and returns what it saw."""

import itertools
import signal
import threading
import time
from contextlib import contextmanager

import psutil

from runvitals.tables.policy import parse_policy
from runvitals.times import parse_time
from tests.chaos.load import POLICIES, STEADY_LIMIT_S
from tests.support.processes import eventually, run_command
from tests.support.rigged_worker import GROUP_STEPS, STEPS

SPARE_FREEZES = 3


def kills(scene):
    """Every other one is aimed at a step of the writes. The rest land anywhere, in recovery too."""
    fleet, chance, before = scene.fleet, scene.chance, scene.repeats()
    steps, aimed = itertools.cycle([*STEPS[1:], STEPS[0], *GROUP_STEPS]), 0
    for number in range(scene.plan.kills):
        if number % 2:
            time.sleep(chance.uniform(0, 6))
            victim = chance.choice(fleet.workers)
            victim.process.kill()
        else:
            fleet.resize(chance.randint(1, 3))
            victim, step = chance.choice(fleet.workers), next(steps)
            victim.arm(step, signal.SIGKILL)
            victim.wait_for_exit()
            assert victim.sprang(step), victim.log()
            aimed += 1
        fleet.bury(victim, -signal.SIGKILL)
        fleet.add()
    scene.catch_up()
    repeats = scene.repeats() - before
    assert repeats, "a kill just after the verdicts were sent must have repeated them"
    assert repeats.keys() <= fleet.in_hand, f"{len(repeats.keys() - fleet.in_hand)} repeats were not in hand"
    return f"{scene.plan.kills} kills, {aimed} aimed; {repeats.total()} repeats, all of the batch in hand"


def rebalances(scene):
    """Every third change is followed by the next as soon as the group has begun to move."""
    fleet, chance, before, hurried = scene.fleet, scene.chance, scene.repeats(), 0
    for number in range(scene.plan.rebalances):
        count = len(fleet.workers)
        leaver = (
            chance.choice(fleet.workers) if count == 3 or (count == 2 and chance.random() < 0.5) else None
        )
        witness = next(worker for worker in fleet.workers if worker is not leaver)
        seen = witness.metric("rebalances_total")
        if leaver:
            fleet.stop(leaver)
        else:
            joiner = fleet.add()
            joiner.wait_until(lambda joiner=joiner: joiner.metric("rebalances_total"))
        witness.wait_until(lambda witness=witness, seen=seen: witness.metric("rebalances_total") > seen)
        if number % 3:
            fleet.settle()
        else:
            hurried += 1
    scene.catch_up()
    repeats = scene.repeats() - before
    assert not repeats, f"clean joins and leaves repeated {repeats.total()} verdicts"
    return f"{scene.plan.rebalances} joins and leaves, {hurried} back to back; no repeats"


def freezes(scene):
    """It wakes with a write in hand, after another worker has taken its runs further."""
    fleet, count, repaired = scene.fleet, 0, 0
    steps = itertools.cycle(["before state", "before verdicts", "before commit"])
    # One freeze may leave nothing stale, as when the write in hand was of a run's last state.
    while count < scene.plan.freezes + (0 if repaired else SPARE_FREEZES):
        count += 1
        fleet.resize(2)
        frozen, heir = scene.chance.sample(fleet.workers, 2)
        repairs = fleet.metric("state_repairs_total")
        frozen.arm(next(steps), signal.SIGSTOP)
        eventually(lambda pid=frozen.pid: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        fleet.settle([heir])
        time.sleep(2 * scene.plan.checkpoint_s)
        frozen.process.send_signal(signal.SIGCONT)
        scene.catch_up()
        repaired += fleet.metric("state_repairs_total") - repairs
    assert repaired, "no frozen worker wrote stale state"
    return f"{count} freezes past the session; {repaired:.0f} stale writes overwritten"


def downtime(scene):
    """Runs that make steady progress, and one whose deadline passes, while no worker is there."""
    fleet, downtime_s = scene.fleet, scene.plan.downtime_s
    assert downtime_s > STEADY_LIMIT_S + 2
    run_ids = [f"steady-{number}" for number in range(8)]
    late = run_ids[0]
    with _steady_runs(scene, run_ids):
        scene.catch_up()
        fleet.stop(*fleet.workers)
        deadline = round(time.time() + downtime_s / 2, 3)
        scene.send(late, type="run_started", deadline_at=deadline)
        time.sleep(downtime_s)
        fleet.resize(2)
        scene.catch_up()
    for run_id in run_ids:
        scene.alerts.wait_for(run_id=run_id, to="finished")
    verdicts = (verdict for verdict in scene.alerts.parsed() if verdict["run_id"] in run_ids)
    alarms = [verdict for verdict in verdicts if verdict["to"] in ("stalled", "unreachable")]
    assert not alarms, f"the workers' downtime was taken for the agents': {alarms[0]}"
    missed = scene.alerts.wait_for(run_id=late, to="deadline_exceeded")
    assert parse_time(missed["at"]) == deadline, f"{missed} is not dated {deadline}"
    return f"{downtime_s:g} s with limits of {STEADY_LIMIT_S} s; no false alarm, and a deadline dated right"


@contextmanager
def _steady_runs(scene, run_ids):
    done = threading.Event()

    def work():
        for run_id in run_ids:
            scene.send(run_id, type="run_started", task_class="steady", expects_outcome=False)
        while not done.wait(0.2):
            for run_id in run_ids:
                scene.send(run_id, type="action", tool="read", signature="s", progress=str(time.time()))
        for run_id in run_ids:
            scene.send(run_id, type="run_stopped", cause="natural")

    agents = threading.Thread(target=work)
    agents.start()
    try:
        yield
    finally:
        done.set()
        agents.join()


def policy_changes(scene):
    """The comparison with a replay, which follows the log, shows that each took effect at one place."""
    fleet = scene.fleet
    fleet.stop(*fleet.workers)
    changed_at = len(scene.alerts.everything())
    fleet.policy = "second"
    fleet.resize(1)
    scene.catch_up()
    named = {verdict["policy"].partition("@")[0] for verdict in scene.alerts.parsed()[changed_at:]}
    assert named == {"first", "second"}, "old runs must keep their policy, and new ones take the new one"
    (victim,) = fleet.workers
    victim.arm("after verdicts", signal.SIGKILL)
    fleet.bury(victim, -signal.SIGKILL)
    fleet.policy = "first"
    fleet.resize(2)
    scene.catch_up()
    applied = run_command("policy", "apply", "--live", fleet.folder / "second.toml", kafka=scene.kafka)
    assert applied.returncode == 0, applied.stderr
    scene.catch_up()
    scene.alerts.wait_for(len(scene.alerts.so_far()), policy=parse_policy(POLICIES["second"]).id)
    return "changed by a clean restart, back by a kill with verdicts in hand, and again for live runs"
