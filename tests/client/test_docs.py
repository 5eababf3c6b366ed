"""Each example of the client's pages runs against a real server, and gets the verdicts that it should."""

import pytest

import runvitals
from tests.support.doc_examples import examples, run_python
from tests.support.processes import PATIENCE_S
from tests.support.server import Server

pytestmark = pytest.mark.slow

PAGES = ["docs/python.md", "docs/effects.md", "docs/guard.md"]

# By heading: the example's run, and its verdicts other than the routine ones.
EXPECTED = {
    "A first run": ("first-run", ["stuck_loop", "undelivered"]),
    "Tools and progress": ("import-1", ["finished"]),
    "Model calls": ("draft-2", ["over_budget", "finished"]),
    "A plain loop": ("guarded-1", ["stuck_loop", "bounded_stop"]),
    "Holding a retry": ("held-1", ["indeterminate", "indeterminate", "finished"]),
    "Retries": ("crawl-1", ["retrying", "finished"]),
    "Waits and approvals": ("refund-7", ["waiting", "waiting", "waiting", "running", "finished"]),
    "Child runs": ("plan-1", ["waiting", "finished"]),
    "An effect that happens once": ("order-17", ["indeterminate", "verified_applied", "finished"]),
    "Step by step": ("welcome-3", ["verified_applied", "finished"]),
    "The deadline budget": ("export-9", ["bounded_stop"]),
    "Outcome checks": ("report-4", ["false_complete"]),
}
ROUTINE = {"working", "uncertain", "ended", "pending", "verifying"}
CODE = {each.heading: each.code for page in PAGES for each in examples(page)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.mark.parametrize("heading", sorted(CODE.keys() - {"Subscribing", "Testing your agent"}))
def test_an_example_gets_its_verdicts(server, tmp_path, heading):
    run_id, expected = EXPECTED[heading]
    run_python(CODE[heading], tmp_path, RUNVITALS_URL=server.url)
    server.wait_for_verdict(run_id, expected[-1])
    changes = server.get("/v1/verdicts", limit=1000)["verdicts"]
    assert [
        each["to"] for each in changes if each["run_id"] == run_id and each["to"] not in ROUTINE
    ] == expected


def test_the_subscriber_hears_of_a_loop(tmp_path):
    with Server(tmp_path) as server:
        run_python(CODE["A first run"], tmp_path, RUNVITALS_URL=server.url)
        heard = run_python(CODE["Subscribing"], tmp_path, RUNVITALS_URL=server.url).stdout
    assert heard.startswith("first-run search repeated 4 times")


def test_the_monitor_needs_no_server(tmp_path):
    assert run_python(CODE["Testing your agent"], tmp_path).stderr == ""


def test_an_ingest_token_loses_only_a_persons_outcome(tmp_path, caplog):
    with Server(tmp_path, "--ingest-token", "i" * 32, token="t" * 32) as server:
        with runvitals.Client(server.url, token="i" * 32) as client:
            for run_id in ("alone", "among others"):
                client.attach(run_id).outcome(True, source="human")
                if run_id == "alone":
                    assert client.flush(PATIENCE_S)
            client.run(run_id="r").stop()
            assert client.flush(PATIENCE_S)
        server.wait_for_verdict("r", "finished")
    assert (client.dropped, "ingest token" in caplog.text) == (2, True)
