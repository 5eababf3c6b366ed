"""`runvitals report`, as a user runs it."""

import csv
import io
import json
import sqlite3
import uuid
from contextlib import closing

import pytest
from click.testing import CliRunner

from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.main import main
from tests.support.doc_examples import example
from tests.support.paths import ROOT
from tests.support.processes import run_command
from tests.trends.fleet import run, week, write_file, write_store

END = 1_772_409_600
RUNS = [events for _, events in week(300, END)]


@pytest.fixture
def history(tmp_path):
    return write_file(tmp_path / "week.ndjson", RUNS)


def report(*arguments, status=0):
    done = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def figures(*arguments):
    return json.loads(report(*arguments, "--json").stdout)


def test_files_and_the_store_give_the_same_figures(tmp_path, history):
    question = ["--last", "3d", "--until", END, "--compare", "version=v1", "version=v2"]
    found = figures(history, *question)
    assert found == figures("--data", write_store(tmp_path / "data", RUNS), *question)
    assert (found["v"], found["all"]["runs"]) == (
        1,
        sum(events[0]["ts"] >= END - 3 * 86_400 for events in RUNS),
    )


@pytest.mark.slow
def test_a_topic_gives_the_same_shares(history, broker):
    kafka = KafkaSettings(broker=broker.address, prefix=f"test-{uuid.uuid4().hex[:12]}")
    done = run_command("publish", history, kafka=kafka)
    assert done.returncode == 0, done.stderr
    on_topic, in_file = figures(f"kafka://{kafka.broker}/{kafka.events_topic}"), figures(history)
    for table in ("alarms", "agents", "tools"):
        assert [(row["name"], row["runs"], row["of"]) for row in on_topic[table]] == [
            (row["name"], row["runs"], row["of"]) for row in in_file[table]
        ]


def test_a_store_of_version_1_is_read_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite3")) as store:
        store.executescript((ROOT / "tests/server/store_v1.sql").read_text())
        (runs,) = store.execute("SELECT count(DISTINCT run_id) FROM verdicts").fetchone()
        assert figures("--data", tmp_path)["all"]["runs"] == runs > 0
        assert store.execute("PRAGMA user_version").fetchone() == (1,)


def test_every_form_gives_the_same_figure(tmp_path, history):
    alarmed = figures(history)["alarms"][0]
    words = f"{alarmed['runs']} of 300"
    assert words in report(history, "--html", tmp_path / "out.html").stdout
    assert words in (tmp_path / "out.html").read_text()
    rows = csv.DictReader(io.StringIO(report(history, "--csv").stdout))
    row = next(row for row in rows if row["table"] == "alarms")
    assert (row["name"], int(row["runs"]), float(row["low"])) == ("any", alarmed["runs"], alarmed["low"])


def test_the_html_file_replaces_an_older_report_and_nothing_else(tmp_path, history):
    (tmp_path / "policy.toml").write_text("stall_s = 9")
    (tmp_path / "linked.html").hardlink_to(history)
    data = write_store(tmp_path / "data", RUNS[:2])
    for kept, arguments in (
        (history, [history]),
        (history, [tmp_path]),
        (tmp_path / "linked.html", [history]),
        (tmp_path / "policy.toml", [history, "--policy", tmp_path / "policy.toml"]),
        (data / "store.sqlite3", ["--data", data]),
    ):
        before = kept.read_bytes()
        assert "with --html" in report(*arguments, "--html", kept, status=1).stderr
        assert kept.read_bytes() == before
    for _ in range(2):
        report("--data", data, "--html", tmp_path / "weekly")


def test_output_is_utf_8_whatever_the_locale(tmp_path):
    history = write_file(tmp_path / "odd.ndjson", [run("r", END, "looped", agent="代理")])
    done = CliRunner(charset="cp1252").invoke(main, ["report", str(history)], catch_exceptions=False)
    assert "代理" in done.stdout_bytes.decode()


def test_names_stay_text(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", "\x1b[2J<script>"]
    runs = [run(name, END, "looped", tool=name, agent=name) for name in names]
    history = write_file(tmp_path / "odd.ndjson", runs)
    rows = list(csv.DictReader(io.StringIO(report(history, "--csv").stdout)))
    assert {row["name"] for row in rows if row["table"] == "agents"} == {
        *("'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "\\t=1", "a;=1", "\\x1b[2J<script>")
    }
    assert not [cell for row in rows for cell in row.values() if cell.lstrip().startswith(tuple("=+-@"))]
    assert "\x1b" not in report(history, "--html", tmp_path / "out.html").stdout
    assert "<script" not in (tmp_path / "out.html").read_text()


def test_runs_with_no_clock_are_counted_and_not_plotted(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    lap = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "none"},
    ]
    history = tmp_path / "chat.json"
    history.write_text(json.dumps([{"role": "user", "content": "Find it."}, *lap * 6]))
    for span in ([], ["--last", "1h"]):
        found = figures(history, *span)
        assert (found["without_clock"], found["alarms"][0]["runs"]) == (1, 1)
        assert not any(point["of"] for point in found["alarms"][0]["series"])
    assert "counted but not plotted: 1 run" in report(history, "--html", tmp_path / "out.html").stdout


def test_an_empty_span_and_a_label_that_nobody_has_are_said_to_be_so(tmp_path, history):
    assert report(history, "--until", 1000, "--html", tmp_path / "out.html").stdout.startswith("0 runs")
    assert "has the label version=v3" in report(history, "--compare", "version=v1", "version=v3").stdout


def test_the_gate_fails_only_if_the_new_side_is_worse_and_the_finding_names_it(tmp_path):
    fates = {"v9": "finished", "v10": "looped"}
    runs = [run(f"{v}-{n}", END + n, fates[v], labels={"version": v}) for v in fates for n in range(30)]
    gate = [write_file(tmp_path / "runs.ndjson", runs), "--fail-on-worse", "--compare"]

    assert "v10 is worse" in report(*gate, "version=v9", "version=v10", status=3).stdout
    assert "v9 is better" in report(*gate, "version=v10", "version=v9").stdout
    assert "nothing was compared" in report(*gate, "version=v9", "version=v11", status=1).stderr


def test_a_bad_line_is_named_and_the_rest_is_counted(history):
    history.write_text(f'{history.read_text()}{{"type": "action"}}\n')
    done = report(history, "--json", status=1)
    assert "week.ndjson" in done.stderr
    assert json.loads(done.stdout)["all"]["runs"] == 300


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--data nowhere", 1, "holds no store.sqlite3"),
        ("--last yesterday", 1, "as in 24h"),
        ("--last 1h --since 5", 1, "give one"),
        ("--since 9 --until 5", 1, "since is after until"),
        ("file --data folder", 2, "two places"),
        ("--fail-on-worse", 2, "needs --compare"),
        ("--json --csv", 2, "give one"),
        ("--format atif", 2, "already judged"),
        ("--html out --url localhost", 2, "begins with http"),
    ],
)
def test_a_mistake_is_named(arguments, status, message):
    assert message in report(*arguments.split(), status=status).stderr


@pytest.mark.slow
def test_the_docs_examples_run_and_name_every_field_and_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "history.ndjson", RUNS)
    write_store(tmp_path / "runvitals-data", RUNS)
    for line in example("docs/trends.md", "Trends", "sh").splitlines():
        assert report(*line.partition("#")[0].split()[2:]).stdout
    found = figures("--compare", "version=v1", "version=v2")
    options = [option.opts[0] for option in main.get_command(None, "report").params[1:]]
    names = {*found, *found["alarms"][0], *found["loops"], *found["loops"]["total"], *found["comparison"][0]}
    page = (ROOT / "docs/trends.md").read_text()
    assert [name for name in (*names, *options) if f"`{name}" not in page] == []
