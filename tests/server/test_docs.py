"""docs/serve.md and docs/api.md say what the server does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from runvitals.streams.cli.serve import command
from runvitals.streams.server.api.status import PROBLEM_CODES
from tests.server.scenes import researcher
from tests.support.doc_examples import example, examples
from tests.support.needs import program
from tests.support.paths import ROOT
from tests.support.processes import clean_environment, eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow

SERVE, API = (ROOT / "docs/serve.md").read_text(), (ROOT / "docs/api.md").read_text()
API += (ROOT / "docs/internals/page-api.md").read_text()
VARYING = {"at", "first_at", "since", "as_of", "now", "view_age_s", "version", "order_id"}


def shell(code, server):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    code = code.replace("http://127.0.0.1:8787", server.url).replace("runvitals-data", str(server.data))
    line, variables = ["sh", "-ec", code], clean_environment(PATH=path, no_proxy="127.0.0.1")
    return subprocess.run(
        line, cwd=server.folder, env=variables, capture_output=True, text=True, check=True
    ).stdout


def steady(value):
    """Without what depends on the time, and with each list cut to its first member as in the docs."""
    if isinstance(value, dict):
        return {name: None if name in VARYING else steady(each) for name, each in value.items()}
    return [steady(each) for each in value[:1]] if isinstance(value, list) else value


def test_the_examples_give_the_answers_shown(tmp_path):
    program("curl")
    with Server(tmp_path) as server:
        answers = [json.loads(shell(each.code, server)) for each in examples("docs/api.md", "sh")]
        assert "bounded_stop" in shell(example("docs/serve.md", "The embedded store", "sh"), server)
    events, runs, run, verdicts, *rest = answers
    shown = [json.loads(each.code) for each in examples("docs/api.md", "json")]
    assert list(map(steady, [events, runs, *rest])) == list(map(steady, shown))
    assert run["changes"] == verdicts["verdicts"] != []


def test_every_field_of_a_run_is_described(embedded, name):
    embedded.send(*researcher(name))
    run = embedded.get("/v1/run", id=name)
    fields = {*run, *run["steps"][0], *run["budget"], *run["leases"][0], *run["effects"][0]}
    assert fields - set(re.findall(r"[`\"](\w+)(?=[`\"])", API)) == set()


def test_the_options_listed_are_the_commands_own():
    actual = {option.opts[0]: option for option in command.params}
    rows = re.findall(r"^\| `(--[\w-]+)` \| `(\w+)` \| (?:`(.*?)` )?\|", SERVE, re.M)
    assert [flag for flag, _, _ in rows] == list(actual)[: list(actual).index("--partitions")]
    for flag, variable, default in rows:
        assert actual[flag].envvar == variable
        assert default in ("", str(actual[flag].default))


def test_every_problem_and_metric_is_listed(gateway, name):
    assert tuple(re.findall(r"^\| `([a-z]+_[a-z]+)` \|", SERVE, re.M)) == PROBLEM_CODES
    gateway.send(*researcher(name))
    listed = set(re.findall(r"`(runvitals_\w+)", SERVE))

    def served():
        names = {sample.partition("{")[0] for sample in gateway.metrics()}
        return {each for each in names if each.startswith("runvitals_") and not each.endswith("_created")}

    eventually(lambda: served() == listed, lambda: served() ^ listed)
