"""The notifier inside `serve`."""

import pytest

from tests.server.scenes import event, looping
from tests.support.notifying import TO_HOOK
from tests.support.processes import eventually
from tests.support.receivers import Mock
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(params=["embedded", "gateway"])
def notifying(request, tmp_path, name):
    """A server, and a webhook that hears only of runs labelled with this test's name."""
    kafka = request.getfixturevalue("gateway").kafka if request.param == "gateway" else None
    with Mock() as hook:
        (tmp_path / "routes.toml").write_text(f'{hook.as_webhook()}{TO_HOOK}labels = {{test = "{name}"}}\n')
        with Server(tmp_path, "--routes", tmp_path / "routes.toml", kafka=kafka) as server:
            yield server, hook


def test_people_hear_of_trouble_and_its_end_through_a_restart_but_not_of_muted_or_old_runs(notifying, name):
    server, hook = notifying
    labels, muted, live = {"test": name}, f"{name}-muted", f"{name}-live"
    server.send(event("run_started", muted, labels=labels))
    server.wait_for_verdict(muted, "working")
    server.post("/v1/mutes", by="ana", runs=[muted], for_s=600)
    server.wait_for_run(muted, lambda run: run["mute"])
    server.send(
        *looping(muted), *(each | {"ts": 1_700_000_000} for each in looping(f"{name}-old", labels=labels))
    )
    server.wait_for_verdict(muted, "stuck_loop")
    server.wait_for_verdict(f"{name}-old", "stuck_loop")

    hook.answer = 500
    server.send(*looping(live, labels=labels))
    eventually(lambda: "receiver_failing" in [each["code"] for each in server.get("/v1/status")["problems"]])
    server.kill()
    hook.answer = 200
    server.start()
    eventually(hook.news)
    server.post("/v1/resolutions", by="ana", runs=[live])
    eventually(lambda: len(hook.news()) > 1)
    assert hook.news() == [(live, "firing", "stuck_loop"), (live, "resolved", "resolved")]
