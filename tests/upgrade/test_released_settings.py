"""Files that people wrote for release 1. What it stored is opened by the tests of the code that reads it."""

from pathlib import Path

from runvitals.streams.notify.routes_file import read_routes
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy

RELEASE = Path(__file__).parent / "release_1"


def test_a_policy_keeps_its_id_whatever_settings_have_been_added():
    assert DEFAULT_POLICY.id == "default@a3bada"
    assert parse_policy((RELEASE / "policy.toml").read_text()).id == "team@4e5414"


def test_routes_open_whole():
    routes = read_routes(RELEASE / "routes.toml")
    kinds = {name: receiver.kind for name, receiver in routes.receiver.items()}
    assert kinds == {"chat": "slack", "hook": "webhook", "pager": "alertmanager"}
    assert [(route.to, route.severity, route.verdict) for route in routes.route] == [
        (["chat", "hook"], "critical", ["stuck_loop"]),
        (["pager"], "warning", None),
    ]
