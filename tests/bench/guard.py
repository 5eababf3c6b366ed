"""What a guard adds to a reported tool call, with the `steer` that follows it."""

import statistics
import time

import runvitals
from tests.bench.figures import Figure, say

ROUNDS = 100
CALLS = 500


@runvitals.tool
def search(page):
    return {"hits": 3, "top": f"article {page}"}


def time_calls(client, guard, pages, verdict):
    """Wall-clock microseconds a call."""
    with client.run("bench", guard=guard) as run:
        began = time.perf_counter()
        for page in pages:
            run.steer()
            search(page)
        took_s = time.perf_counter() - began
        assert guard is None or run.verdict == verdict
    return 1e6 * took_s / CALLS


def measure(new_stage=None, scale=1):
    """Rounds with and without the guard alternate. Nothing is sent, so that the difference is the guard's."""
    client, guard, figures = runvitals.Client(send=False), runvitals.Guard(), []
    for verdict, pages in (("working", range(CALLS)), ("stuck_loop", [1] * CALLS)):
        added = [
            time_calls(client, guard, pages, verdict) - time_calls(client, None, pages, verdict)
            for _ in range(max(3, round(ROUNDS * scale)))
        ]
        median = statistics.median(added)
        say(f"{verdict}: {median:.1f} µs a call, the median of {len(added)} rounds of {CALLS} calls")
        name = f"guard, added to a call ({verdict})"
        figures.append(Figure(name, f"{median:.1f} µs"))
    return figures
