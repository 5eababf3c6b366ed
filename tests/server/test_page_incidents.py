"""Incidents, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.server import scenes
from tests.server.pages import button, fact, names, panel, sign
from tests.server.scenes import action, event
from tests.support.processes import eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_an_outage_stands_above_the_runs_with_its_own_folded_under_it(tmp_path, visit):
    with Server(tmp_path) as server:
        server.send(
            *scenes.outage("search", runs=30), *scenes.double_charge("search-0"), *scenes.capped("other")
        )
        page = visit(server)
        expect(page.locator("h1")).to_have_text("1 incident and 2 runs need you")
        expect(names(page)).to_have_text(["search-0", "other"])
        button(page, "30 runs").click()
        expect(page.locator(".incident tr.run")).to_have_count(5)
        page.get_by_role("link", name="List all 30").click()
        expect(names(page)).to_have_count(30)


def test_an_incident_is_muted_and_resolved_from_its_own_view(server, visit, name):
    server.send(*scenes.outage(name))
    page = visit(server, f"?q={name}")
    page.get_by_role("link", name=f"tool {name}").click()
    expect(panel(page, "Runs").locator("tr.run")).to_have_count(6)
    button(page, "Mute").click()
    sign(page, "Mute")
    expect(page.locator(".card")).to_contain_text("muted by ana")
    page.keyboard.press("r")
    expect(page.get_by_role("dialog").locator("h2")).to_have_text(f"Resolve outage of {name}")
    sign(page, "Record resolution")
    expect(page.locator(".facts")).to_contain_text("; was outage")
    assert name not in str(server.get("/v1/mutes"))
    server.wait_for_counts(name, critical=6)
    page.get_by_role("link", name=re.compile("^Incidents")).click()
    expect(page.locator(".incident", has_text=name).locator(".badge")).to_contain_text("resolved")


def test_a_chain_is_a_tree(embedded, visit, name):
    embedded.send(*scenes.respawning(name))
    page = visit(embedded, f"?incident=chain:{name}")
    expect(page.locator(".card .badge")).to_have_text("critical: respawning")
    expect(page.locator(".tree > li > .member a")).to_have_text([name])
    grandchildren = page.locator(".branches .branches a")
    expect(grandchildren).to_have_text([f"{name}-try-{number}" for number in range(3)])
    grandchildren.first.click()
    expect(page.locator("main")).to_contain_text("Part of an incident")


def test_each_outage_keeps_all_its_runs_during_and_after(tmp_path, visit):
    with Server(tmp_path, policy="outage_clear_s = 0.2\n" + scenes.QUICK_POLICY) as server:
        server.send(*scenes.outage("search", runs=40))
        page = visit(server, "?view=incidents")
        expect(page.locator(".card .reason")).to_contain_text("40 runs got http_503")
        server.wait_for_counts("search", critical=40)

        def recovers():
            server.send(action("healthy", "search", "q", "found"))
            return not server.get("/v1/incidents")["incidents"]

        eventually(recovers)
        time.sleep(1)  # a success is told by the second, and counts against failures within it
        server.send(*(each for n in range(30) for each in scenes.failing(f"later-{n}", "search")))
        expect(page.locator(".fold")).to_have_text(["30 runs", "40 runs"])
        page.get_by_role("link", name="tool search").last.click()
        expect(fact(page, "State")).to_have_text("Over; was outage")
        expect(fact(page, "Runs concerned")).to_have_text("40")
        page.get_by_role("link", name="List all 40").click()
        expect(names(page)).to_have_text([re.compile(r"search-\d+")] * 40)


def test_a_chain_shows_its_present_total_its_root_and_each_members_cost(server, visit, name):
    server.send(event("run_started", name, agent="supervisor"))
    for child in (f"{name}-{number}" for number in range(230)):
        server.send(
            event("run_started", child, agent="coder", parent_run_id=name),
            event("model_call", child, input_tokens=100, cost_usd=0.5),
            event("run_stopped", child, cause="model_error"),
        )
    page = visit(server, f"?incident=chain:{name}")
    expect(fact(page, "Spent")).to_have_text("$115.00")
    expect(fact(page, "Root")).to_have_text(name)
    expect(page.locator(".tree > li > .member a")).to_have_text([name])
    expect(page.locator(".branches .spent")).to_have_text(["100 tokens and $0.50"] * 230)


def test_a_third_sender_of_one_refund_is_in_the_incident(embedded, visit, name):
    for pod in "abc":
        embedded.send(
            event("effect_intent", f"{name}-{pod}", operation_id=name, request_hash="h", idempotency_key=pod)
        )
    page = visit(embedded, f"?run={name}-c")
    page.get_by_text("Part of an incident").get_by_role("link").click()
    expect(panel(page, "Runs").locator("tr.run")).to_have_count(3)


def test_an_open_outage_still_needs_you_when_its_runs_are_muted(tmp_path, visit):
    with Server(tmp_path) as server:
        server.send(*scenes.outage("search"))
        server.post("/v1/mutes", by="ana", filter={}, for_s=600)
        expect(visit(server, "?group=critical").locator("h1")).to_have_text("1 incident needs you")
