"""`runvitals calibrate`, as a user runs it."""

import asyncio
import json
import re
import shlex
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from runvitals.streams.cli.main import main
from runvitals.streams.log.policies import encode_policy, order_of
from runvitals.streams.log.topics import ensure_topics
from runvitals.tables.policy import parse_policy, read_policy
from tests.calibrate.histories import NOON, fresh, many, marked, pollers, run, same, write_history
from tests.server import scenes
from tests.support.broker_records import Records
from tests.support.doc_examples import examples
from tests.support.server import Server

pytestmark = pytest.mark.slow

SMALL = many(2, "fine", fresh(2), gap_s=1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUNVITALS_POLICY", raising=False)


def runvitals(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_guide_leads_from_history_to_a_policy_that_drops_the_false_alarms():
    write_history(Path(), pollers("export", gap_s=2))
    Path("events.ndjson").rename("history.ndjson")
    commands = [shlex.split(example.code)[1:] for example in examples("docs/calibration.md", "sh")]
    unlabelled, labelled, against = (runvitals(*command) for command in commands)

    assert (unlabelled.exit_code, labelled.exit_code, against.exit_code) == (0, 0, 0)
    assert "No run is labelled" in unlabelled.stdout
    assert "Timing of healthy runs" in unlabelled.stdout
    assert "12 of 12, 100% (76% to 100%)" in labelled.stdout
    assert "0 of 25, 0% (0% to 13%)" in labelled.stdout
    assert "at least 381 fine labels" in labelled.stdout
    assert "would add 0, drop 25 and move 12" in against.stdout
    assert read_policy(Path("calibrated.toml")).rules_for("export").estimated_remaining_s == 24


def test_the_guides_label_file_is_read_and_its_unknown_runs_are_reported():
    write_history(Path(), run("export-17", fresh(5)) + run("export-18", fresh(5)))
    Path("labels.csv").write_text(examples("docs/calibration.md", "csv")[0].code)
    result = runvitals("calibrate", "events.ndjson", "--labels", "labels.csv", "--json")
    results = json.loads(result.stdout)

    assert result.exit_code == 0
    assert result.stderr == "labels.csv:4: unknown run export-19: not in the history\n"
    assert (results["held_out"]["missed"]["count"], results["choices"][0]["enough_labels"]) == (1, False)


def test_bad_lines_are_reported_and_the_rest_is_still_used():
    arguments = write_history(Path(), [*SMALL, {"type": "action", "run_id": "x", "ts": 1}])
    with Path("labels.csv").open("a") as labels:
        labels.write("fine-9,great,\n")
    result = runvitals("calibrate", *arguments)

    assert result.exit_code == 1
    assert "events.ndjson:9: tool: missing" in result.stderr
    assert "labels.csv:4: label: expected" in result.stderr
    assert result.stdout.startswith("2 runs from events.ndjson, 2 labelled, starting from default@")
    assert Path("calibration.html").exists()


@pytest.mark.parametrize(("text", "budget"), [("0.5%", 0.005), ("0,5 %", 0.005), ("0.02", 0.02), ("0", 0)])
def test_a_budget_is_a_percentage_or_a_fraction(text, budget):
    result = runvitals("calibrate", *write_history(Path(), SMALL), "--budget", text, "--json")

    assert json.loads(result.stdout)["budget"] == budget


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "."], "either a SOURCE or --data"),
        (["--remedied", "labels.csv"], "Name another file with --remedied"),
        (["--budget", "1"], "such as 1% or 0.01"),
        (["--budget", "nan"], "such as 1% or 0.01"),
        (["--out", "labels.csv"], "Name another file with --out"),
        (["--report", "calibrated.toml"], "Name another file with --report"),
        (["--report", "nowhere/r.html"], "there is no folder nowhere"),
        (["--since", str(NOON + 1)], "no run to calibrate on; 2 runs may have begun before"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_written(options, message):
    result = runvitals("calibrate", *write_history(Path(), SMALL), *options)

    assert result.exit_code != 0
    assert message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["events.ndjson", "labels.csv"]


def test_a_hostile_task_class_stays_text_in_the_terminal_and_the_policy():
    name = '\x1b[2J[red]"]\nstall_s = 1\n['
    write_history(Path(), many(20, "r", fresh(1), task_class=name, gap_s=1))
    result = runvitals("calibrate", "events.ndjson")

    assert "\x1b" not in result.stdout
    assert r'\x1b[2J[red]"]\nstall_s' in result.stdout
    assert list(read_policy(Path("calibrated.toml")).task_classes) == [name]


def test_a_pick_that_is_no_better_is_advised_against_first_and_nowhere_advised():
    events = many(20, "fine", fresh(1)) + many(10, "stuck", same(6)) + run("stuck-briefly", same(3))
    lines = runvitals("calibrate", *write_history(Path(), events)).stdout.splitlines()
    report = Path("calibration.html").read_text()

    assert lines[2].startswith("Keep the policy that you have. The calibrated one is no better.")
    assert lines[4].startswith("The starting policy, default@")
    assert re.match(" Stuck runs caught +10 of 11 +all labelled runs;", lines[6])
    changes = lines.index("What the calibrated policy changes (not recommended)")
    assert lines[changes + 2].split() == ["confirm_windows", "2", "1"]
    assert '</nav><p class="advice"><strong>Keep the policy that you have.' in report
    assert not re.search("adopt|policy apply|--against", "\n".join([*lines, report]), re.IGNORECASE)


def test_a_false_alarm_yields_a_policy_that_never_replaces_the_one_it_began_from():
    write_history(Path(), marked(run("r", same(5)), "loop"))
    Path("remedied.toml").write_text("silence_s = 77")
    result = runvitals("calibrate", "events.ndjson", "--policy", "remedied.toml")
    rules = read_policy(Path("remedied-2.toml")).defaults

    assert (
        "1 labelled (1 by resolutions), " in result.stdout and "\nAdopt the remedied policy." in result.stdout
    )
    assert "Change confirm_windows from 2 to 8." in result.stdout
    assert "Change confirm_windows from 2 to 8." in Path("calibration.html").read_text()
    assert result.stdout.endswith("runvitals policy apply remedied-2.toml\n")
    assert (rules.confirm_windows, rules.silence_s) == (8, 77)
    assert re.search(r"The remedied policy, \S+\n.*\n False alarms +0 of 1 ", result.stdout)


def log_policy(text):
    with Path("events.ndjson").open("ab") as events:
        events.write(encode_policy(order_of(parse_policy(text))) + b"\n")


def policy_files():
    return {path.name: path.read_text() for path in Path().glob("*.toml")}


def test_it_starts_from_the_policy_in_force_and_warns_if_given_another():
    write_history(Path(), SMALL)
    log_policy("silence_s = 111")
    log_policy("silence_s = 77")
    Path("other.toml").write_text("")

    assert "To keep its settings" not in runvitals("calibrate", "events.ndjson").stdout
    assert read_policy(Path("calibrated.toml")).defaults.silence_s == 77
    assert "To keep its settings" in runvitals("calibrate", "events.ndjson", "--policy", "other.toml").stdout
    assert policy_files().keys() == {"calibrated.toml", "other.toml"}


def test_an_older_remedied_policy_is_kept_and_an_equal_one_is_not_written_twice():
    write_history(Path(), marked(run("r", same(5)), "loop"))
    Path("remedied.toml").write_text("silence_s = 77")
    for _ in range(2):
        assert "Remedied policy: remedied-2.toml" in runvitals("calibrate", "events.ndjson").stdout

    assert Path("remedied.toml").read_text() == "silence_s = 77"


@pytest.mark.parametrize("use", ["logged", "edited", "given", "in the environment"])
def test_a_calibrated_policy_that_is_in_use_is_kept(use, monkeypatch):
    write_history(Path(), many(20, "r", fresh(1), gap_s=1))
    runvitals("calibrate", "events.ndjson")
    path, options = Path("calibrated.toml"), []
    if use == "logged":
        log_policy(path.read_text())
    elif use == "edited":
        path.write_text(path.read_text() + "silence_s = 77\n")
    elif use == "given":
        options = ["--policy", path.name]
    else:
        monkeypatch.setenv("RUNVITALS_POLICY", path.name)
    before = path.read_text()

    assert "Policy: calibrated-2.toml" in runvitals("calibrate", "events.ndjson", *options).stdout
    if use != "edited":
        assert "in use" in runvitals("calibrate", "events.ndjson", *options, "--out", path.name).stderr
    assert path.read_text() == before


@pytest.mark.parametrize("option", ["--out", "--remedied", "--report"])
def test_a_file_in_a_folder_that_is_read_is_kept(option):
    write_history(Path(), marked(run("r", same(5)), "loop"))
    before = Path("events.ndjson").read_text()

    assert f"with {option}" in runvitals("calibrate", ".", option, "events.ndjson").stderr
    assert Path("events.ndjson").read_text() == before


def test_a_servers_store_gives_labels_and_the_starting_policy(tmp_path):
    with Server(tmp_path, policy="confirm_windows = 1") as server:
        server.send(*scenes.looping("r")[:-1])
        server.wait_for_verdict("r", "stuck_loop")
        server.post("/v1/resolutions", by="ana", runs=["r"], feedback="real")
        results = json.loads(runvitals("calibrate", "--data", str(server.data), "--json").stdout)
        until = str(time.time())
        Path("later.toml").write_text("silence_s = 77")
        runvitals("policy", "apply", "later.toml", "--url", server.url)
        of_the_past = runvitals("calibrate", "--data", str(server.data), "--until", until).stdout

    assert results["starting"]["caught"]["count"] == 1
    assert results["policy"] == parse_policy("confirm_windows = 1").id
    assert f"starting from {read_policy(Path('later.toml')).id}" in of_the_past


def test_a_topic_is_read_between_two_times_without_the_runs_that_began_earlier(kafka):
    records = Records(kafka).create(message_timestamp_type="LogAppendTime")
    records.send_event("early", type="run_started")
    since = records.send_event("inside", type="run_started")
    records.send_event("early", type="action", tool="search")
    until = records.send_event("inside", type="action", tool="search")
    records.send_event("late", type="run_started")
    source = f"kafka://{kafka.broker}/{kafka.events_topic}"
    result = runvitals("calibrate", source, "--since", str(since), "--until", str(until))

    assert result.stdout.startswith("1 run from kafka://")
    assert "Left out 1 run that may have begun before this history: early." in result.stdout


def test_a_window_of_a_topic_starts_from_the_policy_that_is_in_force_now(kafka):
    where = ["--broker", kafka.broker, "--prefix", kafka.prefix]
    asyncio.run(ensure_topics(kafka))
    runvitals("publish", write_history(Path(), SMALL)[0], *where)
    until = str(time.time())
    Path("later.toml").write_text("silence_s = 77")
    runvitals("policy", "apply", "later.toml", *where)
    runvitals("calibrate", f"kafka://{kafka.broker}/{kafka.events_topic}", "--until", until)

    assert read_policy(Path("calibrated.toml")).defaults.silence_s == 77
