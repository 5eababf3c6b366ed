"""The real Apprise, whose `json://` service posts to a local mock."""

import json
from urllib.parse import urlsplit

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.notify import delivery
from runvitals.streams.notify.receivers import apprise
from runvitals.streams.notify.routes_file import parse_routes
from tests.support.notifying import TO_HOOK, incident, looping, notifying
from tests.support.receivers import Mock

pytestmark = pytest.mark.slow


def routes(url):
    receiver = f'[receiver.hook]\nkind = "apprise"\nurl = "{url.replace("http", "json")}"\ngroup_s = 0\n'
    return f'page_url = "http://127.0.0.1:8787"\n{receiver}{TO_HOOK}'


async def test_an_outage_and_its_end_are_delivered_through_a_failure(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(delivery, "FIRST_RETRY_S", 0.01)
    caplog.set_level("DEBUG")
    with Mock(*[500] * (1 + apprise.TARGET_RETRIES)) as service:
        async with notifying(tmp_path, routes(service.url)) as live:
            for to in ("outage", "cleared"):
                await live.report(incident(to))
                await live.drained()
    began, ended = (json.loads(request.body) for request in service.taken())
    assert (began["title"], began["type"]) == ("🔴 Critical: outage in tool search", "failure")
    assert "error_class: Timeout" in began["message"]
    assert began["message"].endswith("http://127.0.0.1:8787/?incident=tool%3Asearch")
    assert (ended["title"], ended["type"]) == ("✅ Recovered from outage in tool search", "success")
    assert "Apprise could not deliver" in caplog.text
    assert not [record for record in caplog.records if record.name.startswith("apprise")]


async def test_names_cannot_mention_link_or_forge_a_line(tmp_path):
    with Mock() as service:
        async with notifying(tmp_path, routes(service.url)) as live:
            await live.send(looping("@everyone <!here> [x](y)\nNext: forged"))
            await live.drained()
    sent = json.loads(service.requests[0].body)
    for text in (sent["title"], sent["message"]):
        assert "forged" in text
        assert not any(mark in text for mark in ("@everyone", "<!here", "](", "\nNext: forged"))


@pytest.mark.parametrize("url", ["nosuch://T0P5ECRET", "json://127.0.0.1/T0P5ECRET, json://127.0.0.1/b"])
def test_a_url_that_is_not_one_service_is_refused_and_not_shown(url, capfd):
    with pytest.raises(RunvitalsError, match=r"receiver\.hook\.url: expected the Apprise URL") as raised:
        parse_routes(routes(url))
    assert "T0P5ECRET" not in str(raised.value) + capfd.readouterr().err


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(apprise, "find_spec", lambda name: None)
    with pytest.raises(RunvitalsError, match=r"pip install '\.\[apprise\]'"):
        parse_routes(routes("json://127.0.0.1/"))


async def test_a_bad_target_neither_repeats_nor_holds_up_the_alerts_of_a_good_one(tmp_path):
    class Topics(Mock):
        def respond(self, request):
            self.answer = 200 if json.loads(request.body)["topic"] == "good" else 403
            return super().respond(request)

    with Topics() as ntfy:
        address = urlsplit(ntfy.url).netloc
        async with notifying(tmp_path, routes(f"ntfy://{address}/good/bad?mode=private&image=no")) as live:
            for run_id in ("first", "second"):
                await live.send(looping(run_id))
                await live.drained()
            assert "only some targets" in live.notifier.status()[0].last_error
    assert [json.loads(request.body)["title"].split()[-1] for request in ntfy.taken()] == ["first", "second"]
