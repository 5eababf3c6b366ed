"""The Grafana dashboard's queries, run by promtool over what real processes export."""

import json
import uuid

import pytest
import yaml

from runvitals.kafka import KafkaSettings
from tests.deploy.files import DEPLOY, output_of
from tests.server.scenes import event, looping
from tests.support.processes import eventually
from tests.support.server import Server
from tests.support.workers import Worker

pytestmark = pytest.mark.slow

PANELS = json.loads((DEPLOY / "grafana/runvitals.json").read_text())["panels"]
QUERIES = {
    panel["title"]: panel["targets"][0]["expr"].replace("$__rate_interval", "5m").replace("$__range", "10m")
    for panel in PANELS
}
COUNTED = {
    "Loops raised": {"{}": 10},
    "Tokens": {"{}": 6000},
    "Alarms an hour": {'{verdict="stuck_loop"}': 60},
    "Alarms per 100 runs started": {"{}": 100},
    "Tokens a minute": {'{agent="coder"}': 600},
    "Runs started a minute": {'{agent="coder"}': 1},
}
"""When each minute brings one run that loops and spends 600 tokens."""
GAUGED = {
    "Runs that need a person": {'{group="critical"}': 1},
    "Open incidents": {},
    "Runs in the list": {'{group="critical"}': 1},
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory, broker):
    """The samples of a server and of a worker, after one such run."""
    folder = tmp_path_factory.mktemp("dashboard")
    kafka = KafkaSettings(broker=broker.address, prefix=f"test-{uuid.uuid4().hex[:12]}", partitions=1)
    with Server(folder, kafka=kafka) as server, Worker(kafka, folder) as worker:
        server.send(
            *looping("run", agent="coder"), event("model_call", "run", input_tokens=500, output_tokens=100)
        )
        server.wait_for_verdict("run", "stuck_loop")
        eventually(lambda: worker.metric("tokens_total"), worker.log)
        eventually(lambda: server.metrics().get('runvitals_tokens_total{agent="coder"}'))
        lines = (line.rpartition(" ") for line in worker.get("/metrics")[1].splitlines() if line[0] != "#")
        return {"server": server.metrics(), "worker": {name: float(value) for name, _, value in lines}}


def series(samples, instance):
    """A counter grows each minute by what it has now, and a gauge stays."""
    for sample, value in samples.items():
        name, _, labels = sample.partition("{")
        values = f"0+{value:f}x20" if name.endswith("_total") else f"{value:f}x20"
        yield {"series": f'{name}{{instance="{instance}",{labels or "}"}', "values": values}


def assert_answers(folder, inputs, expected):
    """`expected` maps a query to its samples that are not zero."""
    tests = [
        {
            "expr": f"round({query}) != 0",
            "eval_time": "15m",
            "exp_samples": [{"labels": labels, "value": value} for labels, value in samples.items()],
        }
        for query, samples in expected.items()
    ]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": tests}
    (folder / "case.yml").write_text(yaml.safe_dump({"tests": [case]}))
    output_of("promtool", "test", "rules", folder / "case.yml")


@pytest.mark.parametrize("scraped", ["server", "server server", "worker", "server server worker"])
def test_each_verdict_and_token_counts_once_whatever_is_scraped(tmp_path, exported, scraped):
    inputs = [one for place, kind in enumerate(scraped.split()) for one in series(exported[kind], place)]
    answers = COUNTED | (GAUGED if "server" in scraped else {})
    assert_answers(tmp_path, inputs, {QUERIES[title]: samples for title, samples in answers.items()})


def test_workers_add_up(tmp_path, exported):
    inputs = [*series(exported["worker"], "a"), *series(exported["worker"], "b")]
    assert_answers(tmp_path, inputs, {QUERIES["Tokens"]: {"{}": 12_000}, QUERIES["Loops raised"]: {"{}": 20}})


def test_no_panel_is_empty(tmp_path, exported):
    queries = {f"count({query}) > bool 0": {"{}": 1} for query in QUERIES.values()}
    assert_answers(tmp_path, list(series(exported["server"], "a")), queries)
    lag = f"count({QUERIES['How late the verdicts are']})"
    assert_answers(tmp_path, list(series(exported["worker"], "a")), {lag: {"{}": 1}})
