"""docs/ai-sdk.md, followed in a new project against a fresh copy of the package."""

import shutil

import pytest

from tests.support.doc_examples import example
from tests.support.node import PACKAGE, node, run
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

PAGE = "docs/ai-sdk.md"
SCRIPTS = {"agent.ts": "Watch an agent", "guarded.ts": "Guard", "plain.ts": "Without the AI SDK"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    node()
    checkout, project = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("project")
    shutil.copytree(
        PACKAGE, checkout / "sdk/typescript", ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    (project / "package.json").write_text('{"type": "module"}')
    quick = {"npm_config_prefer_offline": "true", "npm_config_audit": "false"}
    run("sh", "-ec", example(PAGE, "Install", "sh"), cwd=project, CHECKOUT=str(checkout), **quick)
    shutil.rmtree(checkout)
    for name, heading in SCRIPTS.items():
        (project / name).write_text(example(PAGE, heading, "ts"))
    return project


def verdicts_of(server, agent):
    return {change["to"] for change in server.verdicts() if change["agent"] == agent}


def test_the_watched_agent_is_caught_in_its_loop(project, server, environment):
    provider = (PACKAGE / "test/support/looping-provider.ts").as_uri()
    run(node(), "--import", provider, "agent.ts", cwd=project, **environment)
    eventually(lambda: "bounded_stop" in verdicts_of(server, "researcher"))
    assert "stuck_loop" in verdicts_of(server, "researcher")


def test_the_guarded_agent_is_stopped(project, environment):
    provider = (PACKAGE / "test/support/looping-provider.ts").as_uri()
    assert run(node(), "--import", provider, "guarded.ts", cwd=project, **environment) == "stuck_loop\n"


def test_the_plain_client_gets_its_outcome_verified(project, server, environment):
    run(node(), "plain.ts", cwd=project, **environment)
    eventually(lambda: "verified_complete" in verdicts_of(server, "importer"))
    assert "stuck_loop" not in verdicts_of(server, "importer")


def test_the_examples_pass_strict_tsc_against_the_published_types(project):
    modules = PACKAGE / "node_modules"
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    assert run(modules / ".bin/tsc", *flags, "--typeRoots", modules / "@types", *SCRIPTS, cwd=project) == ""
