"""`runvitals policy show`, and the way from the policy in force to a replay."""

import asyncio

import pytest

from runvitals.streams.log.topics import ensure_topics
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy, read_policy
from tests.server import scenes
from tests.support.paths import EXAMPLE_POLICY
from tests.support.server import Server

pytestmark = pytest.mark.slow

APPLIED = read_policy(EXAMPLE_POLICY)


def test_a_server_shows_the_policy_that_was_applied_and_its_export_is_judged_by_it(runvitals, tmp_path):
    with Server(tmp_path) as server:
        assert DEFAULT_POLICY.id in runvitals("policy", "show", "--url", server.url).stdout
        runvitals("policy", "apply", EXAMPLE_POLICY, "--url", server.url)
        server.send(*scenes.looping("r"))
        server.wait_for_verdict("r", "working")
        shown = runvitals("policy", "show", "--url", server.url).stdout
        export = runvitals("export", "--data", server.data).stdout

    assert parse_policy(shown) == APPLIED and shown.startswith(f"# {APPLIED.id}")
    assert f"judged by {APPLIED.id}" in runvitals("replay", "-", input=export).stdout


def test_a_broker_shows_the_policy_that_was_applied(runvitals, kafka):
    where = ["--broker", kafka.broker, "--prefix", kafka.prefix]
    asyncio.run(ensure_topics(kafka))
    assert DEFAULT_POLICY.id in runvitals("policy", "show", *where).stdout
    runvitals("policy", "apply", EXAMPLE_POLICY, *where)
    assert parse_policy(runvitals("policy", "show", *where).stdout) == APPLIED
