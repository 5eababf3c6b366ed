"""Each framework's page, run from top to bottom against a real server."""

import pytest

from tests.adapters.support import NO_UPLOADS
from tests.support.doc_examples import examples, run_python
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.mark.parametrize(
    ("page", "approval_run", "agents"),
    [
        ("docs/openai-agents.md", "order-7", {"researcher", "clerk", "lead", "reader"}),
        ("docs/langgraph.md", "clerk:order-7", {"researcher", "clerk"}),
        ("docs/pydantic-ai.md", "clerk:order-8", {"researcher", "clerk"}),
    ],
)
def test_the_examples_give_the_verdicts_that_the_page_says(server, tmp_path, page, approval_run, agents):
    earlier = {change["id"] for change in server.verdicts()}
    code = "\n".join(example.code for example in examples(page))
    done = run_python(code, tmp_path, RUNVITALS_URL=server.url, **NO_UPLOADS)
    server.wait_for_verdict(approval_run, "finished")
    changes = [change for change in server.verdicts() if change["id"] not in earlier]

    alarms = [(c["agent"], c["to"]) for c in changes if c["severity"] in ("warning", "critical")]
    approval = [c["to"] for c in changes if (c["run_id"], c["check"]) == (approval_run, "stop")]
    assert sorted(alarms) == [
        ("guarded", "bounded_stop"),
        ("guarded", "stuck_loop"),
        ("researcher", "stuck_loop"),
    ]
    assert approval == ["waiting", "running", "finished"]
    assert ({change["agent"] for change in changes if change["to"] == "finished"}, done.stderr) == (
        agents,
        "",
    )
