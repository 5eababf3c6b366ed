import json

import pytest

from runvitals.streams.log.policies import encode_policy, order_of
from runvitals.tables.policy import parse_policy
from tests.support.paths import EXAMPLE_RUNS


def test_a_loop_shows_as_repeating_numbers_and_then_its_verdict(runvitals):
    lines = [line[21:] for line in runvitals("explain", "market-brief", EXAMPLE_RUNS).stdout.splitlines()]
    third = lines.index("step 3    search signature=#1 result=#1")
    assert lines[third + 1] == "step 4    read signature=#2 result=#2"
    assert lines[third + 3].startswith("critical  loop stuck_loop")


def test_the_verdicts_are_those_of_replay_with_other_runs_moving_the_clock(runvitals):
    explained = runvitals("explain", "weekly-report", EXAMPLE_RUNS, "--json").stdout.splitlines()
    replayed = runvitals("replay", EXAMPLE_RUNS, "--json").stdout.splitlines()
    assert [line for line in explained if '"seq"' in line] == [
        line for line in replayed if "weekly-report" in line
    ]
    assert json.loads(explained[-1])["to"] == "false_complete"


def test_a_verdict_of_silence_stands_before_the_event_that_ended_it(runvitals, events_file):
    path = events_file(*({"type": "heartbeat", "run_id": "r", "ts": ts} for ts in (1000, 1902)))
    entries = map(json.loads, runvitals("explain", "r", path, "--json").stdout.splitlines())
    assert [entry.get("type") or entry["to"] for entry in entries][3:] == [
        "unreachable",
        "heartbeat",
        "working",
    ]


def test_a_mistyped_run_id_gets_a_suggestion(runvitals):
    result = runvitals("explain", "market-breif", EXAMPLE_RUNS)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "no run market-breif; did you mean market-brief?" in result.stderr


def event(kind, ts, run_id="r", **fields):
    return {"type": kind, "run_id": run_id, "ts": 1000 + ts} | fields


def laps(count):
    for lap in range(count):
        yield event("model_call", lap, id=f"m{lap}", input_tokens=900, output_tokens=100, cost_usd=0.25)
        yield event("action", lap, tool="search", signature="s", result="same")


def test_it_shows_what_the_run_and_its_loop_cost(runvitals, events_file):
    events = list(laps(4))
    unpriced = event("model_call", 9, input_tokens=7, reply="abc")
    shown = runvitals("explain", "r", events_file(*events, events[0], unpriced)).stdout
    assert "model_call input_tokens=7 reply=#1" in shown
    assert "Loop (cycle): 4 laps, steps 1 to 4, costing 3,007 tokens and $0.75" in shown
    assert "resent    model_call" in shown
    assert "Spent: 4,007 tokens and $1.00 in 5 model calls (1 with no price)" in shown


def calls(names, cost_usd, start=0):
    """Each name is a call that always gets the same answer, after a model call of this cost."""
    for ts, name in enumerate(names, start):
        yield event("model_call", ts, cost_usd=cost_usd)
        yield event("action", ts, tool=name, signature=name, result=name)


def closing_lines(result, start):
    return [line for line in result.stdout.splitlines() if line.startswith(start)]


def test_a_call_with_only_cached_and_output_tokens_has_one_figure(runvitals, events_file):
    call = event("model_call", 1, cached_tokens=5000, output_tokens=10)
    shown = runvitals("explain", "r", events_file(event("run_started", 0, budget_tokens=100), call)).stdout
    assert "it has spent 5,010 of 100 tokens" in shown and "Spent: 5,010 tokens in 1 model call" in shown


def test_the_steps_that_got_a_run_out_of_a_loop_are_not_its_cost(runvitals, events_file):
    result = runvitals("explain", "r", events_file(*calls("xxxxx", 0.01), *calls("abc", 1, start=5)))
    assert closing_lines(result, "Loop") == ["Loop (cycle): 5 laps, steps 1 to 5, costing $0.05"]


@pytest.mark.parametrize(
    ("events", "told"),
    [
        (list(calls("x" * 8 + "yz" * 115, None)), "(cycle): 115 laps, steps 9 to 238"),
        ([event("model_call", n, reply="same") for n in range(230)], "(reply): 230 repeats"),
        ([event("run_started", n) for n in range(30)], "(restart): 30 starts"),
    ],
    ids=["a loop after a loop", "replies", "restarts"],
)
def test_a_long_loop_has_its_true_count(runvitals, events_file, events, told):
    assert told in closing_lines(runvitals("explain", "r", events_file(*events)), "Loop")[-1]


NEWS = [event("action", 10 + n, tool="read", signature=f"s{n}", result=f"r{n}") for n in range(8)]


@pytest.mark.parametrize(
    ("shadow", "after", "lines"),
    [
        (None, NEWS, ["nudged the model after step 4, over stuck_loop; the run recovered"]),
        (
            True,
            NEWS,
            ["would have nudged the model after step 4, over stuck_loop; the run recovered unaided"],
        ),
        (
            None,
            [*list(laps(220))[8:], event("run_stopped", 300, cause="natural")],
            ["nudged the model after step 4, over stuck_loop; the run did not recover"],
        ),
        (None, [], ["nudged the model after step 4, over stuck_loop; the loop still stands"]),
        (
            None,
            [event("guard_acted", 9, action="stop")],
            [
                "nudged the model after step 4, over stuck_loop; the run did not recover",
                "stopped the run after step 4",
            ],
        ),
        (
            None,
            [
                event("guard_acted", 8, action="hold", verdict="unsafe_retry"),
                event("guard_acted", 9, action="nudge", verdict="ordered", order_id="o"),
            ],
            [
                "nudged the model after step 4, over stuck_loop; the loop still stands",
                "held a call after step 4, over unsafe_retry",
                "passed on a note after step 4, on a person's order",
            ],
        ),
    ],
)
def test_it_shows_what_a_guard_did_and_what_came_of_it(runvitals, events_file, shadow, after, lines):
    nudge = event("guard_acted", 5, action="nudge", verdict="stuck_loop", shadow=shadow)
    shown = runvitals("explain", "r", events_file(*laps(4), nudge, *after)).stdout.splitlines()
    assert [line.removeprefix("Guard: ") for line in shown if line.startswith("Guard: ")] == lines


def test_it_shows_an_incident_to_each_of_its_runs_and_to_no_other(runvitals, events_file):
    failures = [event("action", n, f"r{n}", tool="crm", error_class="Timeout") for n in range(30)]
    back = [
        event("action", 40, "fine", tool="crm"),
        event("action", 900, "late", tool="crm", error_class="Timeout"),
    ]
    path = events_file(*failures, *back)
    for run_id in ("r0", "r15", "r29"):
        _, incident = runvitals("explain", run_id, path).stdout.split("Part of 1 incident:")
        assert "tool/crm outage" in incident and "tool/crm cleared" in incident
    assert not any("incident" in runvitals("explain", run_id, path).stdout for run_id in ("fine", "late"))
    assert '"to":"outage"' in runvitals("explain", "r0", path, "--json").stdout
    assert "and 1 incident needed a person." in runvitals("replay", path).stdout


def test_an_incident_that_is_still_open_has_its_present_count(runvitals, events_file):
    failures = [event("action", n, f"r{n}", tool="crm", error_class="Timeout") for n in range(40)]
    assert "40 runs" in closing_lines(runvitals("explain", "r39", events_file(*failures)), "At the end")[-1]


@pytest.mark.parametrize("command", [("explain", "r"), ("replay",)])
def test_an_exported_policy_is_followed_unless_one_is_given(runvitals, events_file, tmp_path, command):
    policy = parse_policy("budget_tokens = 10")
    logged = json.loads(encode_policy(order_of(policy))) | {"observed_at": 500}
    path = events_file(logged, *laps(1))
    followed = runvitals(*command, path, "--since", 900).stdout
    assert "over_budget" in followed and f"judged by {policy.id}" in followed
    (tmp_path / "plain.toml").write_text("")
    assert "over_budget" not in runvitals(*command, path, "--policy", tmp_path / "plain.toml").stdout
    broken = runvitals(*command, events_file(logged | {"v": 9}, *laps(1)))
    assert (broken.exit_code, "events.ndjson:1: policy:" in broken.stderr) == (1, True)
