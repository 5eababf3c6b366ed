import logging

import pytest

from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.client import containment
from runvitals.streams.testing import Monitor
from tests.adapters.scripted_graphs import QUESTION, drive
from tests.adapters.support import NO_UPLOADS, SECRET


@pytest.fixture(autouse=True)
def no_trace_uploads(monkeypatch):
    for name, value in NO_UPLOADS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def monitor(caplog, monkeypatch):
    """Fails the test if content reached the wire, or if the adapter had to swallow an error of its own."""
    monkeypatch.setattr(containment, "REPEAT_AFTER_S", 0)
    monitor = Monitor()
    yield monitor
    assert SECRET.encode() not in monitor.wire
    records = caplog.get_records("call")
    assert not [r.getMessage() for r in records if r.name == "runvitals" and r.levelno >= logging.ERROR]


@pytest.fixture(params=["invoke", "astream"])
def run_graph(request, monitor):
    """Calls a graph with a new handler, as another process would, and checks that the handler lets go."""

    def run_graph(graph, input=QUESTION, thread=None, recursion_limit=100, **options):
        handler = RunvitalsHandler(monitor.client, **options)
        config = {"callbacks": [handler], "recursion_limit": recursion_limit}
        result = drive(request.param, graph, input, config | {"configurable": {"thread_id": thread}})
        assert not handler._chains | handler._tools
        return result

    return run_graph
