"""A run's view, in Chromium."""

import re
import time
from urllib.parse import urlencode

import msgspec
import pytest
from playwright.sync_api import expect

from tests.server import scenes
from tests.server.pages import panel
from tests.server.scenes import action, event, looping
from tests.support.random_history import random_history

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)></title>\"'&\u202e" + "W" * 180


def test_it_shows_the_cycle_the_budget_the_receipts_and_the_children(server, visit, name):
    server.send(*scenes.researcher(name))
    page = visit(server, f"?run={name}")
    stuck = server.wait_for_verdict(name, "stuck_loop")
    expect(page.locator(".card")).to_contain_text("search, fetch, read repeated 4 times")
    expect(page.locator(".card")).to_contain_text(stuck["next_action"])
    expect(panel(page, "Timeline")).to_contain_text("a cycle of 3 calls, 4 laps, from step 9")
    expect(page.locator(".dot.in-cycle text")).to_have_text(list("ABC" * 4))
    expect(page.locator(".bar.new")).to_have_count(11)
    used = float(page.locator(".budget rect.used").get_attribute("width").removesuffix("%"))
    assert 100 * 400 / 900 <= used < 100 * 500 / 900
    expect(panel(page, "Leases")).to_contain_text("indexer")
    expect(panel(page, "Effects").locator("dd")).to_contain_text(["key", "timeout", "1 match, direct read"])
    page.get_by_role("button", name="Show 20 steps").click()
    expect(page.locator(".steps tbody tr")).to_have_count(20)

    panel(page, "Children").get_by_role("link", name=f"{name}-sources").click()
    expect(page.locator("h1")).to_have_text(f"{name}-sources")
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("h1")).to_have_text(name)


def test_a_person_records_a_resolution_of_one_verdict(server, visit, name):
    server.send(*scenes.double_charge(name), *looping(name))
    page = visit(server, f"?run={name}")
    expect(page.locator(".card")).to_have_count(2)
    page.get_by_role("button", name="Resolve duplicate_effect").click()
    page.get_by_role("dialog").get_by_label("Your name").fill("Ana Lima")
    page.get_by_role("button", name="Record resolution").click()
    expect(panel(page, "History")).to_contain_text("Ana Lima has dealt with duplicate_effect")
    expect(page.locator(".card .badge")).to_have_text(["critical: stuck_loop"])


def test_a_run_with_no_clock_shows_no_dates(embedded, visit, name):
    embedded.send(*(each | {"ts": 0} for each in looping(name)))
    page = visit(embedded, f"?run={name}")
    expect(page.locator("td.time")).to_have_text(["\N{EN DASH}"] * 4)
    expect(panel(page, "History").locator("time")).to_have_count(0)


def test_an_unknown_run_is_said_to_be_and_shows_once_it_comes(embedded, visit, name):
    page = visit(embedded, f"?run={name}")
    expect(page.locator("h1")).to_contain_text("No run has this id")
    embedded.send(*looping(name))
    expect(page.locator("h1")).to_have_text(name)


def test_any_history_can_be_drawn(embedded, visit, name):
    page = visit(embedded)
    for seed in range(8):
        history = random_history(seed, run_ids=[f"{name}-{seed}"])
        embedded.send(*(msgspec.to_builtins(arrival.event) for arrival in history))
        page.goto(f"{embedded.url}/?run={name}-{seed}")
        expect(panel(page, "History")).to_be_visible()
        assert not re.search(r"NaN|undefined|null|Invalid Date|\[object", page.inner_html("main"))


@pytest.mark.parametrize("width", [320, 1280])
def test_hostile_names_stay_text_and_inside_the_window(embedded, visit, name, width):
    run_id, text = f"{name}{HOSTILE}", HOSTILE
    identity = {"agent": text, "task_class": text, "labels": {text: text}, "trace_id": "javascript:alert(1)"}
    embedded.send(
        event("run_started", run_id, **identity, deadline_at=time.time() + 60),
        *(action(run_id, text, 1, None, error_class=text, batch=text + str(n)) for n in range(5)),
        event("lease", run_id, lease_id=text, kind="approval", owner=text),
        event("effect_intent", run_id, operation_id=text, request_hash=text, idempotency_key=text),
        event("effect_probe", run_id, operation_id=text, matches=2, authoritative=True, method=text),
        event("cancel_requested", run_id, target=text),
        event("run_started", f"child-{run_id}", parent_run_id=run_id),
    )
    embedded.post("/v1/mutes", by=text, runs=[run_id], for_s=600)
    shown = run_id.replace("\u202e", "\\u202e")
    page = visit(
        embedded, f"?{urlencode({'q': name, 'agent': text})}", viewport={"width": width, "height": 700}
    )

    def check_page():
        assert page.locator("main img, main script, [href^=javascript]").count() == 0
        assert "\u202e" not in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    expect(page.locator("tr.run a.name")).to_have_text(shown)
    check_page()
    page.locator("tr.run a.name").click()
    expect(page.locator("h1")).to_have_text(shown)
    expect(panel(page, "Children")).to_be_visible()
    check_page()
    page.get_by_role("button", name="Resolve all").click()
    expect(page.get_by_role("dialog")).to_contain_text(shown)
    check_page()
