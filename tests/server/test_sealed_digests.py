"""No reader can confirm a guess at a digest, and digests from different hosts still compare."""

import json
import stat
import subprocess
import time

import pytest

from runvitals import Digester, events
from runvitals.digests.sealing import Sealer
from runvitals.streams.log import Arrival
from runvitals.streams.server.publishers import SHOWN_FOR_S, DigestKeys
from runvitals.streams.server.settings import SECRET_FILE
from tests.server.scenes import event
from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, run_command
from tests.support.server import Server

pytestmark = pytest.mark.slow

PUBLIC = Digester()
CODE = {"code": "482913"}
STEP = PUBLIC.step("verify", CODE, "Error: permission denied")
FIELDS = {name: getattr(STEP, name) for name in ("signature", "result", "error_class", "normalizer")}
GUESSES = [STEP.signature, STEP.result, STEP.error_class, PUBLIC.digest(CODE)]


def intent(run_id, operation, key, attempt=1):
    digests = {"request_hash": PUBLIC.digest(CODE), "idempotency_key": PUBLIC.digest(key)}
    return event("effect_intent", run_id, operation_id=operation, attempt=attempt, **digests)


def send_span(server, trace_id):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "verify",
        "gen_ai.tool.call.arguments": json.dumps(CODE),
    }
    span = {
        "traceId": trace_id,
        "spanId": "1" * 16,
        "startTimeUnixNano": time.time_ns(),
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    assert server.request("POST", "/v1/traces", body, {"Content-Type": "application/json"}).status == 200


def test_no_guess_is_confirmed_by_the_api_or_an_export(server, name):
    trace_id = name.encode().hex().ljust(32, "0")
    server.send(*(event("action", name, tool=name, **FIELDS) for _ in range(4)), intent(name, name, "k"))
    send_span(server, trace_id)
    server.wait_for_verdict(name, "stuck_loop")
    views = [server.wait_for_run(run_id, lambda run: run["steps"]) for run_id in (name, trace_id)]
    exported = run_command(
        "export", *(() if server.kafka else ("--data", server.data)), kafka=server.kafka
    ).stdout
    assert views[0]["steps"][0]["signature"] == views[1]["steps"][0]["signature"]
    assert views[0]["steps"][0]["signature"] in exported
    assert [guess for guess in GUESSES if guess in exported + json.dumps(views)] == []


def test_runs_on_different_hosts_are_still_compared(server, name):
    for host in range(5):
        server.send(event("action", f"{name}-{host}", tool=name, **FIELDS))
    for host in range(2):
        server.send(intent(f"{name}-{host}", name, key=host))

    def raised():
        return {change["to"] for change in server.verdicts() if change.get("group") == name}

    eventually(lambda: raised() == {"outage", "repeated_effect"}, raised)


def test_the_secret_is_private_and_outlasts_a_restart(tmp_path):
    with Server(tmp_path) as server:
        server.send(intent("run", "charge", "k"))
        server.kill()
        server.start()
        server.send(intent("run", "charge", "k", attempt=2), intent("run", "charge", "other", attempt=3))
        (unsafe,) = [change for change in server.verdicts() if change["to"] == "unsafe_retry"]
    assert unsafe["evidence"]["attempts"] == 3
    assert stat.S_IMODE((server.data / SECRET_FILE).stat().st_mode) == 0o600


def test_replicas_seal_alike_and_one_with_another_secret_does_not_start(gateway, name, tmp_path):
    with Server(tmp_path, kafka=gateway.kafka) as other:
        for server in (gateway, other):
            server.send(event("action", name, tool=name, **FIELDS))
    first, second = gateway.wait_for_run(name, lambda run: len(run["steps"]) == 2)["steps"]
    assert first["signature"] == second["signature"] != STEP.signature
    line = command_line("serve", "--port", 0, kafka=gateway.kafka)
    variables = clean_environment(RUNVITALS_SEALING_SECRET="another secret, long enough")
    refused = subprocess.run(line, env=variables, capture_output=True, text=True, timeout=PATIENCE_S)
    assert refused.returncode != 0
    assert "secret" in refused.stderr


def arrival(run_id, key=None, secret=None, ago=0):
    step = Digester(key).step("verify", CODE, "ok")
    action = events.Action(
        run_id=run_id, ts=1, tool="t", signature=step.signature, normalizer=step.normalizer
    )
    return Arrival(Sealer(secret).seal(action) if secret else action, time.time() - ago)


@pytest.mark.parametrize(
    ("first", "second", "codes"),
    [
        ({"secret": "s"}, {"secret": "s"}, []),
        ({"key": "own"}, {"key": "own"}, []),
        ({"secret": "s"}, {"secret": "t"}, ["keys_mixed"]),
        ({"secret": "s"}, {"secret": "s", "key": "own"}, ["keys_mixed"]),
        ({"secret": "s"}, {}, ["keys_mixed", "digests_unsealed"]),
        ({"ago": SHOWN_FOR_S + 1}, {"secret": "s"}, []),
    ],
)
def test_mixed_keys_are_a_problem_while_they_last(first, second, codes):
    keys = DigestKeys()
    keys.add([arrival("a", **first), arrival("b", **second)])
    assert [problem.code for problem in keys.problems()] == codes
