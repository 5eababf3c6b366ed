"""The logs are what docs/internals/benchmarks.md says they are."""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from runvitals.tables.codec import encode_run
from runvitals.tables.engine import Engine
from runvitals.tables.run import RESENT_IDS, EarlierIds
from runvitals.wire import decode_event
from tests.bench import workload
from tests.bench.capacity import FULL_WINDOWS
from tests.bench.figures import Cost, median_cost


def judge(table, records):
    events = [decode_event(value) for _, value in records]
    return [change for event in events for change in table.feed(event, event.ts)]


def test_the_mixed_log_keeps_its_runs_live_and_has_trouble_in_it():
    table = Engine(workload.POLICY, incidents=False)

    changes = judge(table, islice(workload.mixed(100, workload.past_clock(20_000)), 20_000))

    verdicts = Counter((change.check, change.to) for change in changes)
    assert 95 <= len(table.runs.states) - verdicts["loop", "ended"] <= 100
    assert 0.1 < len(changes) / 20_000 < 0.2
    assert {"stuck_loop", "retrying", "waiting", "indeterminate", "false_complete"} <= {
        to for _, to in verdicts
    }


def test_only_the_ids_of_recent_events_grow_once_the_windows_are_full():
    table, sizes, done = Engine(workload.POLICY, incidents=False), [], 0

    for steps in (FULL_WINDOWS // 2, FULL_WINDOWS, RESENT_IDS + FULL_WINDOWS, 2 * RESENT_IDS + FULL_WINDOWS):
        judge(table, workload.steps(1, range(done, steps)))
        (run,), done = table.runs.states.values(), steps
        without_ids = replace(run, event_ids=b"", earlier_ids=EarlierIds())
        sizes.append((len(encode_run(without_ids)), len(encode_run(run))))

    half, full, longer, longest = sizes
    assert half[0] + 500 < full[0]
    assert abs(longest[0] - full[0]) < 32  # a tool's name differs, and counts take more bytes
    assert abs(longest[1] - longer[1]) < 32


def test_the_median_round_is_chosen_by_its_cpu_time():
    rounds = [Cost(events=1000 + ticks, cpu_s=cpu_s, wall_s=1) for ticks, cpu_s in enumerate((12.6, 9.5, 13))]
    assert median_cost(rounds).cpu_s == 12.6
