"""Retries, restarts and storms, against local mocks."""

import asyncio
import base64
import json
import time

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify import delivery, outbox
from runvitals.verdicts import encode_verdict
from tests.support.notifying import TO_HOOK, failing, incident, looping, notifying, progressing, until
from tests.support.receivers import HANG, SECRET, Mock, refusing_url

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(delivery, "LONGEST_RETRY_S", 0.05)


@pytest.fixture
def hook():
    with Mock() as mock:
        yield mock


@pytest.fixture
def start(tmp_path, hook):
    return lambda routes=TO_HOOK, settings="": notifying(tmp_path, settings + hook.as_webhook() + routes)


async def test_a_webhook_gets_the_verdict_a_link_and_the_recovery_that_closes_it(start, hook):
    async with start(settings='page_url = "http://127.0.0.1:8787/"\n') as live:
        await live.send(looping("r/1") + progressing("r/1"))
        await live.drained()
    fired, recovered = hook.notices()
    assert hook.news() == [("r/1", "firing", "stuck_loop"), ("r/1", "recovered", "working")]
    assert fired["url"] == "http://127.0.0.1:8787/?run=r%2F1"
    assert (fired["closes"], recovered["closes"]) == (None, fired["change"])


async def test_a_check_a_verdict_and_a_field_of_a_newer_release_pass_through_the_outbox(start, hook):
    began = incident("flooding", check="weather", height={"m": 3})
    ended = incident("dry", check="weather", severity="ok")
    async with start(TO_HOOK + "incidents = true") as live:
        await live.report(began, ended)
        await live.drained()
    fired, recovered = hook.notices()
    assert (fired["status"], recovered["status"]) == ("firing", "recovered")
    assert fired["change"] == recovered["closes"] == json.loads(encode_verdict(began))
    assert (fired["change"]["height"], fired["change"]["group"]) == ({"m": 3}, "search")


async def test_each_secret_of_a_rotation_verifies_and_no_other_does(tmp_path, hook):
    new, other = ("whsec_" + base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
    routes = hook.as_webhook().replace(f'"{SECRET}"', f'["{SECRET}", "{new}"]') + TO_HOOK
    async with notifying(tmp_path, routes) as live:
        await live.send(failing("r"))
        await live.drained()
    (request,) = hook.requests
    assert Webhook(new).verify(request.body, request.headers)["data"]["notices"] == hook.notices()
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(request.body, request.headers)


async def test_a_message_is_retried_under_one_id_until_it_is_taken(start, hook):
    hook.script = [500, 429, (307, {"Location": f"{hook.url}/elsewhere"}), 401]
    async with start() as live:
        await live.send(looping("r"))
        await live.drained()
        assert [live.metric(name) for name in ("failures_total", "delivered_total", "failing")] == [4, 1, 0]
    assert len(hook.requests) == 5
    assert len({(each.path, each.headers["webhook-id"], each.body) for each in hook.requests}) == 1


async def test_retry_after_is_obeyed(start, hook):
    hook.script = [(429, {"Retry-After": "1"})]
    async with start() as live:
        await live.send(failing("r"))
        await live.drained()
    refused, taken = hook.requests
    assert taken.at - refused.at > 0.9


async def test_what_was_not_delivered_goes_after_a_restart_in_order_and_under_its_id(start, hook):
    hook.answer = 503
    async with start() as live:
        await live.send(looping("r"))
        await until(lambda: hook.requests)
        await live.send(progressing("r"))
    hook.answer = 200
    async with start() as live:
        await live.drained()
    assert hook.news() == [("r", "firing", "stuck_loop"), ("r", "recovered", "working")]
    assert hook.taken()[0].headers["webhook-id"] == hook.requests[0].headers["webhook-id"]


async def test_receivers_that_hang_or_refuse_hold_up_no_other(start, hook, caplog):
    with Mock(answer=HANG) as hung, refusing_url() as nowhere:
        dead = (
            f'{hung.as_webhook("hung")}timeout_s = 600\n[receiver.gone]\nkind = "slack"\nurl = "{nowhere}"\n'
        )
        async with start(dead + '[[route]]\nto = ["hung", "gone", "hook"]') as live:
            await live.send(failing("first"))
            await until(lambda: hung.requests and live.metric("failing", "gone"))
            await live.send(failing("second"))
            await live.drained()
            assert live.metric("pending", "hung") == live.metric("pending", "gone") == 2
            assert live.metric("oldest_pending_seconds", "gone") > 0
    assert hook.news() == [("first", "once", "failed"), ("second", "once", "failed")]
    assert "gone: connection refused; trying again" in caplog.text
    assert "T0P5ECRET" not in caplog.text


async def test_a_request_that_hangs_is_tried_again(start, hook):
    hook.script = [HANG]
    async with start("timeout_s = 0.5\n" + TO_HOOK) as live:
        await live.send(failing("r"))
        await live.drained()
    assert hook.requests[0].status == HANG
    assert set(hook.news()) == {("r", "once", "failed")}


async def test_a_message_that_is_refused_for_its_content_lets_later_ones_by(start, hook):
    hook.script = [400] * delivery.MAX_REFUSALS
    async with start() as live:
        await live.send(failing("refused"))
        await until(lambda: hook.requests)
        await live.send(failing("later"))
        await until(lambda: live.metric("delivered_total"))
        assert live.metric("pending") == 1
    assert hook.news() == [("later", "once", "failed")]


async def test_a_receiver_that_says_gone_is_left_alone(start, hook):
    hook.script = [410]
    async with start() as live:
        await live.send(failing("first"))
        await until(lambda: live.metric("failing"))
        await live.send(failing("second"))
        await asyncio.sleep(10 * delivery.LONGEST_RETRY_S)
        assert live.notifier.status()[0].last_error == "answered 410 Gone"
    assert len(hook.requests) == 1


async def test_notices_are_given_up_in_the_end_and_counted(start, hook, monkeypatch):
    monkeypatch.setattr(delivery, "GIVE_UP_S", 0)
    hook.answer = 500
    async with start() as live:
        await live.send(failing("r"))
        await live.drained()
        assert live.metric("dropped_total") == 1
    assert len(hook.requests) > 10


async def test_a_storm_is_one_slack_message_and_a_few_webhook_calls_with_nothing_lost(start, hook):
    storm = [event for n in range(120) for event in failing(f"r{n}")]
    with Mock() as slack:
        chat = f'[receiver.chat]\nkind = "slack"\nurl = "{slack.url}"\n'
        async with start(chat + '[[route]]\nto = ["chat", "hook"]') as live:
            await live.send(storm)
            await live.drained()
            await live.drained("chat")
    assert len(hook.news()) == 120
    assert all(15_000 < len(request.body) < 21_000 for request in hook.requests[:-1])
    (request,) = slack.requests
    assert "failed in 120 runs" in json.loads(request.body)["blocks"][0]["text"]["text"]


async def test_a_message_that_is_too_large_is_halved_until_it_fits(start, hook):
    hook.max_bytes = 3000
    async with start() as live:
        await live.send([event for n in range(40) for event in failing(f"r{n}")])
        await live.drained()
        assert live.metric("failures_total") == 0
    assert [run_id for run_id, _, _ in hook.news()] == [f"r{n}" for n in range(40)]
    assert len({request.headers["webhook-id"] for request in hook.requests}) == len(hook.requests) < 20


async def test_one_notice_that_is_too_large_holds_up_no_other(start, hook):
    hook.max_bytes = 3000
    huge = looping("huge", labels={f"label{n}": "x" * 200 for n in range(20)})
    async with start() as live:
        await live.send(failing("before") + huge + failing("after"))
        await until(lambda: live.metric("delivered_total") == 2)
        assert live.metric("pending") == 1
    assert [run_id for run_id, _, _ in hook.news()] == ["before", "after"]


async def test_a_full_disk_is_waited_out_with_nothing_lost_or_doubled(start, hook, monkeypatch):
    monkeypatch.setattr(outbox, "WRITE_RETRY_S", 0.01)
    async with start() as live:
        await live.send(looping("told"))
        await live.drained()
        with live.disk_full():
            live.notifier.mute([Mute(run_id="told", until=time.time() + 3600)])
            sending = asyncio.create_task(live.send(failing("waits")))
            await until(lambda: live.notifier.store_error)
            assert not sending.done()
        await sending
        await until(lambda: live.notifier.store_error is None)
        await live.send(progressing("told"))
        await live.drained()
    assert hook.news() == [("told", "firing", "stuck_loop"), ("waits", "once", "failed")]


async def test_a_trickle_after_a_message_waits_to_be_grouped(tmp_path, hook):
    async with notifying(tmp_path, hook.as_webhook().replace("group_s = 0", "group_s = 1") + TO_HOOK) as live:
        await live.send(failing("first"))
        await live.drained()
        for name in ("second", "third"):
            await live.send(failing(name))
        await live.drained()
    assert [len(json.loads(each.body)["data"]["notices"]) for each in hook.requests] == [1, 2]
    assert hook.requests[1].at - hook.requests[0].at > 0.9
