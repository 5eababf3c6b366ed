"""A dead monitor must not look healthy."""

import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from runvitals import Digester
from tests.server.scenes import action, healthy
from tests.support.needs import program
from tests.support.processes import clean_environment
from tests.support.server import Server

pytestmark = pytest.mark.slow


def expect_alarm(page, cause, state):
    expect(page.locator("#problems")).to_contain_text(cause)
    expect(page.locator("h1")).to_have_text("Cannot tell which runs need you")
    expect(page.locator("#pulse")).to_contain_text(state)
    expect(page).to_have_title(re.compile(f"^{state}"))
    expect(page.locator("#icon")).to_have_attribute("href", "page/icon-unknown.svg")


def test_a_server_that_dies_or_hangs_is_shown_until_it_is_back(tmp_path, visit):
    with Server(tmp_path) as server:
        page = visit(server)
        program("curl")
        suggested = page.locator(".empty code").inner_text()
        subprocess.run(["sh", "-c", suggested], env=clean_environment(no_proxy="127.0.0.1"), check=True)
        expect(page.locator("tr.run")).to_have_count(1)
        server.kill()
        expect_alarm(page, "the server does not answer", "Not updating")
        expect(page.locator("tr.run")).to_have_count(1)

        server.start()
        expect(page.locator("h1")).to_have_text("No run needs you")
        expect(page.locator("#problems")).to_be_empty()
        server.process.send_signal(signal.SIGSTOP)
        expect_alarm(page, "the server does not answer", "Not updating")


def test_with_no_worker_it_does_not_say_that_all_is_well(tmp_path, visit, kafka):
    with Server(tmp_path, kafka=kafka) as server:
        server.send(*healthy("run"))
        expect_alarm(visit(server), re.compile(r"No worker is running.*\(2 in all\)"), "Not current")


def test_with_workers_it_shows_their_number_and_lag(gateway, visit):
    expect(visit(gateway).locator("#pulse")).to_have_text(re.compile(r"Live\s*1 worker, (no lag|.* behind)"))


def test_it_asks_for_the_token_until_it_gets_the_right_one(tmp_path, visit):
    with Server(tmp_path, "--ingest-token", "sender", token="s3cret") as server:
        server.send(*healthy("run"))
        page = visit(server)
        for wrong, cause in [("guess", "not this server's token"), ("sender", "for agents to send events")]:
            page.get_by_label("Token", exact=True).fill(wrong)
            page.keyboard.press("Enter")
            expect(page.get_by_role("dialog")).to_contain_text(cause)
        page.get_by_label("Token", exact=True).fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.locator("a.name")).to_have_text("run")
        page.reload()
        expect(page.locator("a.name")).to_have_text("run")

        page.evaluate("sessionStorage.setItem('token', 'withdrawn')")
        expect(page.get_by_role("dialog")).to_contain_text("Paste the access token")
        expect(page.locator("tr.run")).to_have_count(0)


def test_mixed_keys_get_a_banner_and_leave_the_page_live(tmp_path, visit):
    with Server(tmp_path) as server:
        for key in ("one", "another"):
            server.send(action(key, "search", "q", "found", normalizer=Digester(key).normalizer))
        page = visit(server)
        expect(page.locator("#problems")).to_contain_text("runs one and another are under different keys")
        expect(page.locator("#pulse")).to_contain_text("Live")
