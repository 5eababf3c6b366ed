import json

import pytest

from runvitals.streams.log.policies import encode_policy, order_of
from runvitals.tables.policy import parse_policy
from tests.support.paths import EXAMPLE_POLICY, EXAMPLE_RUNS

START = 1_800_000_000


def looping(run_id, steps=4):
    step = {"type": "action", "run_id": run_id, "tool": "search", "signature": "s", "result": "r"}
    return [step | {"ts": START + second} for second in range(steps)]


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def alarms(result):
    return {(r["run_id"], r["to"]) for r in records(result) if r["severity"] in ("warning", "critical")}


def test_the_example_runs_get_their_alarms_and_the_healthy_ones_none(runvitals):
    result = runvitals("replay", EXAMPLE_RUNS, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert alarms(result) == {
        ("market-brief", "stuck_loop"),
        ("order-4417", "indeterminate"),
        ("order-4417", "unsafe_retry"),
        ("order-4417", "duplicate_effect"),
        ("ledger-export", "timeout_risk"),
        ("refund-902", "waiting_unrouted"),
        ("weekly-report", "false_complete"),
    }


def test_a_person_gets_alarms_and_a_summary_and_the_rest_on_request(runvitals):
    shown = runvitals("replay", EXAMPLE_RUNS).stdout
    assert "of 7 runs" in shown and "5 runs needed a person" in shown
    assert "market-brief loop stuck_loop" in shown and "catalog-sync" not in shown
    assert "catalog-sync stop verified_complete" in runvitals("replay", EXAMPLE_RUNS, "--all").stdout


@pytest.mark.parametrize(
    ("until", "expected"),
    [(START + 2, set()), (START + 599, {"stuck_loop"}), (START + 600, {"stuck_loop", "stalled"})],
)
def test_until_stops_the_clock_or_runs_it_on_with_no_grace(runvitals, events_file, until, expected):
    result = runvitals("replay", events_file(*looping("r")), "--json", "--until", until)
    assert {verdict for _, verdict in alarms(result)} == expected


def test_a_transcript_does_not_expire_beside_timed_runs(runvitals, events_file):
    clockless = [step | {"ts": 0} for step in looping("transcript")]
    result = runvitals("replay", events_file(*clockless, *looping("timed", 1)), "--json")
    assert [r["to"] for r in records(result) if r["run_id"] == "transcript"][-1] == "stuck_loop"


def test_a_bad_line_is_reported_with_its_place_and_the_rest_is_judged(runvitals, events_file):
    first, *rest = looping("r")
    path = events_file(first, "{not json", first | {"tool": 7}, *rest)
    result = runvitals("replay", path, "--json")
    assert (result.exit_code, alarms(result)) == (1, {("r", "stuck_loop")})
    assert f"{path}:2: " in result.stderr and f"{path}:3: tool: " in result.stderr


@pytest.mark.parametrize(("steps", "status"), [(3, 0), (4, 3)])
def test_fail_on_sets_the_exit_status(runvitals, events_file, steps, status):
    assert runvitals("replay", events_file(*looping("r", steps)), "--fail-on", "warning").exit_code == status


@pytest.mark.parametrize("options", [[], ["--json"], ["--incidents"], ["--against", EXAMPLE_POLICY]])
def test_fail_on_fails_when_nothing_was_judged(runvitals, events_file, options):
    result = runvitals("replay", events_file(), "--fail-on", "critical", *options)
    assert (result.exit_code, "nothing was judged" in result.stderr) == (1, True)


def test_a_program_gets_incidents_unasked_and_alone_if_it_asks(runvitals, events_file, tmp_path):
    failure = {"type": "action", "tool": "crm", "error_class": "Timeout"}
    path = events_file(*(failure | {"run_id": f"r{n}", "ts": START + n} for n in range(6)))
    (tmp_path / "calm.toml").write_text("outage = false")
    everything, filtered = (
        records(runvitals("replay", path, "--json", *more)) for more in ([], ["--incidents"])
    )
    against = records(runvitals("replay", path, "--json", "--against", tmp_path / "calm.toml"))

    assert [record["to"] for record in filtered] == ["outage"]
    assert everything[-1:] == filtered != everything
    assert [(one["kind"], one["before"]["to"]) for one in against] == [("dropped", "outage")]
    for options in ([], ["--json"]):
        assert runvitals("replay", path, "--fail-on", "critical", *options).exit_code == 3


def test_the_guard_trial_follows_a_policy_in_the_log(runvitals, events_file):
    logged = encode_policy(order_of(parse_policy("tool.search.loop = false"))).decode()
    plain, lenient = (
        records(runvitals("replay", events_file(*first, *looping("r", 9)), "--guard", "--json"))[0]
        for first in ([], [logged])
    )
    assert (plain["stopped"], lenient["stopped"]) == (["r"], [])


@pytest.mark.parametrize("starts", [False, True], ids=["ends alone", "starts too"])
def test_the_guard_trial_holds_an_unsafe_retry_once_and_not_the_first_try(runvitals, events_file, starts):
    call = {"run_id": "r", "ts": START, "tool": "refund_order", "signature": "s"}
    events = [{"type": "run_started", "run_id": "r", "ts": START}]
    for call_id, end in (("1", {"error_class": "Timeout", "unanswered": True}), ("2", {"result": "paid"})):
        events += [call | {"type": "action_started", "call_id": call_id}] * starts
        events.append(call | {"type": "action", "call_id": call_id} | end)
    (trial,) = records(runvitals("replay", events_file(*events), "--guard", "--json"))

    assert (trial["held"], trial["held_calls"]) == (["r"], 1)
    assert "Held: 1 call of 1 run" in runvitals("replay", events_file(*events), "--guard").stdout


def test_a_run_that_cannot_be_judged_is_named_and_fails_the_gate(runvitals, events_file):
    start = {"type": "run_started", "run_id": "blind", "ts": START, "agent": "bot", "expects_outcome": False}
    bare = {"type": "action", "run_id": "blind", "ts": START, "tool": "search"}
    stop = {"type": "run_stopped", "run_id": "blind", "ts": START, "cause": "natural"}
    path = events_file(start | {"labels": {"spans": "openllmetry"}}, bare, bare, stop)
    shown = runvitals("replay", path)

    assert "0 runs needed a person, and 1 could not be judged." in shown.stdout
    assert "1 run of bot (blind)" in shown.stderr and "TRACELOOP_TRACE_CONTENT" in shown.stderr
    assert (shown.exit_code, runvitals("replay", path, "--fail-on", "critical").exit_code) == (0, 1)
    assert "Not judged" in runvitals("explain", "blind", path).stdout
    mostly_seen = events_file(start, bare, *looping("blind", 3), stop)
    assert runvitals("replay", mostly_seen, "--fail-on", "critical").exit_code == 0


def test_since_says_how_many_runs_may_have_lost_their_start(runvitals):
    result = runvitals("replay", EXAMPLE_RUNS, "--since", "2026-03-02T09:00:10Z")
    assert "3 runs may have begun before" in result.stderr


def test_standard_input_gives_what_the_file_gives(runvitals):
    piped = runvitals("replay", "-", "--json", input=EXAMPLE_RUNS.read_bytes())
    assert piped.stdout == runvitals("replay", EXAMPLE_RUNS, "--json").stdout != ""


def test_a_policy_saved_on_windows_is_the_same_policy(runvitals, tmp_path):
    saved = tmp_path / "policy.toml"
    saved.write_text(EXAMPLE_POLICY.read_text(), encoding="utf-8-sig", newline="\r\n")
    clean, windows = (
        runvitals("replay", EXAMPLE_RUNS, "--json", "--policy", p) for p in (EXAMPLE_POLICY, saved)
    )
    assert records(windows) == records(clean)
    assert records(clean)[0]["policy"].startswith("team@")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_policy_in_another_encoding_is_refused_by_name(runvitals, tmp_path, encoding):
    saved = tmp_path / "policy.toml"
    saved.write_text('agent."café".budget_usd = 1', encoding=encoding)
    result = runvitals("replay", EXAMPLE_RUNS, "--policy", saved)
    assert (result.exit_code, result.stderr) == (1, f"Error: {saved}: not UTF-8 text; save it as UTF-8\n")


@pytest.mark.parametrize("command", [["replay"], ["explain", "\x1b[2J[red]r\nforged"]])
def test_names_cannot_steer_the_terminal(runvitals, events_file, command):
    shown = runvitals(*command, events_file(*looping("\x1b[2J[red]r\nforged"))).stdout
    assert "\\x1b[2J[red]r\\nforged" in shown and "\x1b" not in shown


def test_against_lists_what_a_policy_would_add_drop_and_move(runvitals, events_file, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text("confirm_windows = 4\nsilence_s = 3\nheartbeat_s = 0")
    path = events_file(*looping("short"), *looping("long", 8))
    listed = records(runvitals("replay", path, "--against", other, "--json"))
    assert [
        (d["kind"], (d["after"] or d["before"])["run_id"], (d["after"] or d["before"])["to"]) for d in listed
    ] == [
        ("moved", "long", "stuck_loop"),
        ("dropped", "short", "stuck_loop"),
        ("added", "short", "unreachable"),
    ]
    assert [listed[0][side]["evidence"]["step"] for side in ("before", "after")] == [4, 6]
    assert "would add 1, drop 1 and move 1, in 2 runs" in runvitals("replay", path, "--against", other).stdout


def test_against_an_equal_policy_under_another_name_lists_nothing(runvitals, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text('name = "renamed"')
    result = runvitals("replay", EXAMPLE_RUNS, "--against", other, "--json", "--fail-on", "ok")
    assert (result.exit_code, result.stdout) == (0, "")
