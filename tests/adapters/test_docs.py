"""Each framework's examples, run against a real server."""

import pytest

from runvitals.verdicts import needs_a_person
from tests.adapters.support import NO_UPLOADS
from tests.support.doc_examples import example, run_python
from tests.support.processes import eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


ALARMS = [
    ("guarded", "bounded_stop"),
    ("guarded", "stuck_loop"),
    ("researcher", "stuck_loop"),
    ("researcher", "undelivered"),
]


@pytest.mark.parametrize("heading", ["LangGraph and LangChain", "OpenAI Agents", "Pydantic AI"])
def test_the_examples_give_the_verdicts_that_the_page_says(server, tmp_path, heading):
    earlier = {change["id"] for change in server.verdicts()}
    done = run_python(
        example("docs/frameworks.md", heading), tmp_path, RUNVITALS_URL=server.url, **NO_UPLOADS
    )

    def alarms():
        changes = [change for change in server.verdicts() if change["id"] not in earlier]
        return sorted((each["agent"], each["to"]) for each in changes if needs_a_person(each["severity"]))

    eventually(lambda: alarms() == ALARMS, alarms)
    assert done.stderr == ""
