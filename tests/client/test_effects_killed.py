"""An agent is killed while a real provider has its request, and is started again."""

import subprocess
import sys
import threading

import orjson
import pytest

from tests.support.doc_examples import run_python
from tests.support.local_http import LocalHttp
from tests.support.processes import PATIENCE_S, clean_environment, eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow

AGENT = """
import json, os, runvitals
from urllib.request import urlopen

BANK = os.environ["BANK"]
contract = runvitals.Provider(key_ttl_s=float(os.environ["KEY_TTL_S"]), settle_s=0.2, delays_s=[0.1] * 9)

def charge(effect):
    urlopen(BANK, json.dumps({"key": effect.key, "operation": effect.operation_id}).encode()).read()

def count(effect):
    return runvitals.Probe(int(urlopen(BANK).read()), authoritative=True)

with runvitals.Client(exit_flush_s=60).run("checkout", run_id=os.environ["RUN_ID"]):
    effect = runvitals.Effect(runvitals.ReceiptStore("receipts.db"), "charge:17", {"amount": 900}, contract)
    print(effect.state)
    effect.perform(charge, count if os.environ["PROBES"] else None)
"""


class Bank(LocalHttp):
    """It never answers the first request, which it has or has not carried out."""

    def __init__(self, commits_first, honours_keys):
        super().__init__(self._answer)
        self.requests, self.charges = [], []
        self.has_first = threading.Event()
        self.may_hang_up = threading.Event()
        self._commits_first, self._honours_keys = commits_first, honours_keys

    def _answer(self, request):
        if request.command == "GET":
            return 200, str(len(self.charges)).encode()
        charge = orjson.loads(request.body)
        is_first = not self.requests
        self.requests.append(charge)
        if (self._commits_first or not is_first) and not (self._honours_keys and charge in self.charges):
            self.charges.append(charge)
        if not is_first:
            return 200, b"charged"
        self.has_first.set()
        self.may_hang_up.wait(PATIENCE_S)
        return None


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.mark.parametrize(
    ("commits_first", "honours_keys", "probes", "requests", "verdict"),
    [
        pytest.param(True, False, True, 1, "verified_applied", id="a probe finds the charge"),
        pytest.param(False, False, True, 2, "verified_applied", id="a probe shows that there is none"),
        pytest.param(True, True, False, 2, "accepted", id="the key is used again"),
    ],
)
def test_one_charge_never_two(server, tmp_path, commits_first, honours_keys, probes, requests, verdict):
    run_id = tmp_path.name
    with Bank(commits_first, honours_keys) as bank:
        variables = {"RUNVITALS_URL": server.url, "BANK": bank.url, "RUN_ID": run_id}
        variables |= {"KEY_TTL_S": "3600" if honours_keys else "0", "PROBES": "yes" if probes else ""}
        environment = clean_environment(**variables)
        with subprocess.Popen([sys.executable, "-c", AGENT], cwd=tmp_path, env=environment) as agent:
            reached_bank = bank.has_first.wait(PATIENCE_S)
            agent.kill()
        bank.may_hang_up.set()
        assert reached_bank
        assert run_python(AGENT, tmp_path, **variables).stdout == "indeterminate\n"
        assert run_python(AGENT, tmp_path, **variables).stdout == f"{verdict}\n"

    assert len(bank.charges) == 1
    assert bank.requests == bank.charges * requests
    eventually(lambda: [change["to"] for change in server.verdicts(run_id)].count("finished") == 2)
    seen = [change["to"] for change in server.verdicts(run_id) if change["check"] == "effect"]
    assert seen[-1] == verdict
    assert "indeterminate" in seen
    assert "unsafe_retry" not in seen
