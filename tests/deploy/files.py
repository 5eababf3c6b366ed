"""The deployment's files, as the tools that use them read them."""

import json
import re
import subprocess
from functools import cache

import click
import pytest
import yaml

from runvitals.streams.cli.main import main
from tests.support.needs import program
from tests.support.paths import ROOT
from tests.support.processes import clean_environment

DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus" / "rules.yml"
COMPOSE_TOKENS = {"RUNVITALS_TOKEN": "mine", "RUNVITALS_METRICS_TOKEN": "for-metrics"}


def output_of(name, *arguments, **variables):
    """Fails the test unless the program succeeds."""
    command = [program(name), *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(**variables), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def compose_project():
    # An empty env file, so that a developer's own .env is not read.
    arguments = ["--env-file", "/dev/null", "config", "--format", "json"]
    return json.loads(output_of("docker-compose", *arguments, **COMPOSE_TOKENS))


@cache
def kubernetes_objects():
    return list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY)))


def rules():
    return [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


def metrics_in_rules():
    expressions = " ".join(rule["expr"] for rule in rules())
    return set(re.findall(r"(?<![:\w])(?:runvitals|process)_\w+", expressions))


def parsed_options(arguments, environment):
    """What the real command makes of its arguments and variables. It refuses what the command would."""
    name, *options = arguments
    command = main.get_command(click.Context(main), name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.environ", clean_environment(**environment))
        parsed = command.make_context(name, options).params
    ours = {variable for variable in environment if variable.startswith("RUNVITALS_")}
    assert ours <= {option.envvar for option in command.params}
    return parsed
