"""The compose file's stack, rehearsed with the real Kafka, Prometheus and Alertmanager, and one worker."""

import json
import subprocess
import sys
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from tests.deploy.files import COMPOSE_TOKENS, metrics_in_rules
from tests.deploy.rehearsal import Rehearsal
from tests.support.doc_examples import example, run_python
from tests.support.processes import eventually, run_command

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    with Rehearsal(folder) as stack:
        stack.start()
        for name in ("worker", "serve", "notify"):
            eventually(lambda name=name: is_healthy(stack, name), stack.logs)
        agent = example("docs/deployment.md", "Docker Compose")
        run_python(agent, folder, RUNVITALS_URL=f"http://{stack.published('serve')}", **COMPOSE_TOKENS)
        yield stack


def is_healthy(stack, name):
    _, _, *arguments = stack.services[name]["healthcheck"]["test"]
    variables = {"READY_URL": stack.relocated(stack.services[name]["environment"]["READY_URL"])}
    return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True).returncode == 0


def get(stack, name, path, **query):
    """None while the service is not ready."""
    try:
        with urlopen(f"http://{stack.published(name)}{path}?{urlencode(query)}", timeout=30) as answer:
            return json.load(answer)
    except OSError:
        return None


def label_values(stack, expression, label):
    answer = get(stack, "prometheus", "/api/v1/query", query=expression)
    return {sample["metric"][label] for sample in answer["data"]["result"]} if answer else set()


def test_a_stuck_run_reaches_alertmanager(stack):
    (alert,) = eventually(lambda: get(stack, "alertmanager", "/api/v2/alerts"), stack.logs)
    assert (alert["labels"]["alertname"], alert["labels"]["agent"]) == ("stuck_loop", "researcher")
    assert alert["generatorURL"].startswith(f"http://{stack.published('serve')}/")


def test_the_host_reaches_kafka_on_the_published_port(stack):
    done = run_command("export", "--broker", stack.published("kafka"))
    assert "researcher" in [json.loads(line).get("agent") for line in done.stdout.splitlines()], done.stderr


def test_every_metric_that_the_rules_name_is_scraped(stack):
    def missing():
        return metrics_in_rules() - label_values(stack, '{job=~"runvitals-.+"}', "__name__")

    assert "runvitals_worker_ready" in metrics_in_rules()
    eventually(lambda: not missing(), missing)


def test_the_label_values_that_the_rules_name_exist(stack):
    for metric, label, values in [
        ("runvitals_worker_rejects_total", "kind", {"invalid", "fold_failed", "state_too_large"}),
        ("runvitals_server_problems", "code", {"no_workers", "workers_behind"}),
        ("runvitals_ingest_requests_total", "status", {"200"}),
        ("runvitals_last_run_started_timestamp_seconds", "agent", {"researcher"}),
    ]:
        found = eventually(lambda metric=metric, label=label: label_values(stack, metric, label))
        assert values <= found


def test_the_rules_are_quiet_until_the_worker_dies(stack):
    def alerts():
        return label_values(stack, "ALERTS", "alertname")

    eventually(lambda: len(label_values(stack, "up == 1", "job")) == 3 and not alerts(), alerts)
    assert get(stack, "prometheus", "/api/v1/alertmanagers")["data"]["activeAlertmanagers"]
    stack.kill("worker")
    eventually(lambda: "RunvitalsNoWorkers" in alerts(), alerts)
