import logging
import os

import pytest

from runvitals import Effect, ReceiptStore
from runvitals.client import containment
from runvitals.streams.testing import Monitor
from tests.client.bank import ORDER
from tests.support.local_http import Ingest


@pytest.fixture(autouse=True)
def nothing_contained(request, caplog, monkeypatch):
    """The client hides its own bugs from the agent, so a test that does not read the log fails on any."""
    monkeypatch.setattr(containment, "_logged_at", {})
    for name in [name for name in os.environ if name.startswith("RUNVITALS_") and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    yield
    if "caplog" not in request.function.__code__.co_varnames:
        ours = [record for record in caplog.get_records("call") if record.name == "runvitals"]
        assert [record.getMessage() for record in ours if record.levelno >= logging.ERROR] == []


@pytest.fixture
def monitor():
    return Monitor()


@pytest.fixture
def sent(monitor):
    """The monitor's events of one type."""
    return lambda kind: [event for event in monitor.events if type(event) is kind]


@pytest.fixture
def ingest():
    with Ingest() as server:
        yield server


@pytest.fixture
def store(tmp_path):
    return ReceiptStore(tmp_path / "receipts.sqlite3")


@pytest.fixture
def effect_of(monitor, store):
    """Each call is a fresh start of the job."""
    return lambda provider, request=ORDER: Effect(
        store, "pay", request, provider, monitor.client.run(run_id="r")
    )
