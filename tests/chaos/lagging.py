"""The fault that only incidents can suffer from: one events partition falls behind the others."""

import itertools
import time

from runvitals.kafka.clients import partition_of
from tests.chaos.load import STEADY_LIMIT_S
from tests.support.rigged_worker import holding_back


def held_back_partition(scene):
    """All that shows a tool alive, a child stopped and a job on time lies on the partition that lags."""
    held_s, count = scene.plan.held_back_s, scene.kafka.partitions

    def run_ids(name, held):
        names = map(f"lag-{name}-{{}}".format, itertools.count())
        return (run_id for run_id in names if (partition_of(run_id, count) == 0) == held)

    failing, job, parent = run_ids("failing", False), run_ids("job", True), next(run_ids("parent", False))
    child, succeeding = next(run_ids("child", True)), next(run_ids("succeeding", True))
    steady = {"type": "run_started", "task_class": "steady"}
    scene.send(child, parent_run_id=parent, **steady)
    scene.send(next(job), agent="lag-job", **steady)
    with holding_back(scene.fleet.folder, scene.kafka.events_topic, 0):
        scene.send(parent, type="run_stopped", cause="aborted")
        scene.send(child, type="run_stopped", cause="aborted")
        until = time.monotonic() + held_s
        while time.monotonic() < until:
            scene.send(next(job), agent="lag-job", **steady)
            scene.send(succeeding, type="action", tool="lag-tool", signature="s", result=str(time.time()))
            scene.send(next(failing), type="action", tool="lag-tool", signature="s", error_class="down")
            time.sleep(1.1 / 2)
        lag_s = max(worker.metric("runvitals_incidents_lag_seconds") for worker in scene.fleet.workers)
    assert lag_s > held_s - STEADY_LIMIT_S, f"groups were held back for only {lag_s:.0f} s"
    # The job is not started again, so it is truly missed, and that shows that the groups have caught up.
    missed = scene.incidents.wait_for(group="lag-job")
    assert missed["run_id"] != next(run_ids("job", True)), (
        f"a lagging partition was taken for trouble: {missed}"
    )
    false = [one for one in scene.incidents.parsed() if one["group"] in ("lag-tool", parent)]
    assert not false, f"a lagging partition was taken for trouble: {false[0]}"
    return f"for {held_s:g} s, with limits of a few seconds; no false incident"
