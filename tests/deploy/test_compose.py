import json

import pytest

from tests.deploy.files import COMPOSE_TOKENS, compose_project, output_of
from tests.support.broker_hosts import KAFKA_VERSION
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def services():
    return compose_project()["services"]


def test_every_port_is_published_on_loopback_only(services):
    published = {(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])}
    assert published == {(name, "127.0.0.1") for name in ("kafka", "serve", "prometheus", "alertmanager")}


def test_kafka_is_the_version_that_the_tests_run_and_keeps_its_data(services):
    kafka = services["kafka"]
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert [volume["target"] for volume in kafka["volumes"]] == [kafka["environment"]["KAFKA_LOG_DIRS"]]


@pytest.mark.parametrize("name", ["worker", "serve", "notify"])
def test_our_services_are_built_here_reachable_and_restarted(services, name):
    service = services[name]
    assert (ROOT / service["build"]["dockerfile"]).is_file()
    assert service["command"][:3] == [name, "--host", "0.0.0.0"]
    assert service["restart"] == "unless-stopped"


@pytest.mark.parametrize("missing", COMPOSE_TOKENS)
def test_no_token_has_a_default(missing):
    with pytest.raises(AssertionError, match=f"{missing}.*set it in .env"):
        output_of("docker-compose", "--env-file", "/dev/null", "config", **COMPOSE_TOKENS | {missing: ""})


def test_the_server_answers_only_to_its_own_names(services):
    assert services["serve"]["environment"]["RUNVITALS_ALLOWED_HOSTS"].split() == ["serve"]


def test_the_tokens_reach_the_server_and_prometheus():
    project = compose_project()
    serve = project["services"]["serve"]["environment"]
    assert (serve["RUNVITALS_TOKEN"], serve["RUNVITALS_INGEST_TOKEN"]) == ("mine", "for-metrics")
    assert project["configs"]["metrics-token"]["content"] == "for-metrics"


def test_named_tokens_reach_the_server_and_links_reach_the_notifier_too():
    given = {
        "RUNVITALS_NAMED_TOKENS": "ana:act:s3cret",
        "RUNVITALS_LINKS": "Logs=https://logs.example/{run_id}",
    }
    arguments = ["--env-file", "/dev/null", "config", "--format", "json"]
    services = json.loads(output_of("docker-compose", *arguments, **COMPOSE_TOKENS, **given))["services"]
    assert given.items() <= services["serve"]["environment"].items()
    assert given.keys() & services["notify"]["environment"].keys() == {"RUNVITALS_LINKS"}
