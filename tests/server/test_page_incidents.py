"""Incidents, in Chromium."""

import re

from playwright.sync_api import expect

from tests.server import scenes
from tests.server.pages import button, names, panel, sign
from tests.support.server import Server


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
    expect(page.locator(".facts")).to_contain_text("Over; was outage")
    assert name not in str(server.get("/v1/mutes"))
    server.wait_for_counts(name, critical=6)
    page.get_by_role("link", name=re.compile("^Incidents")).click()
    expect(page.locator(".incident", has_text=name).locator(".badge")).to_have_text("ok: resolved")


def test_a_chain_is_a_tree(embedded, visit, name):
    embedded.send(*scenes.respawning(name))
    page = visit(embedded, f"?incident=chain:{name}")
    expect(page.locator(".card .badge")).to_have_text("critical: respawning")
    expect(page.locator(".tree > li > .member a")).to_have_text([name])
    grandchildren = page.locator(".branches .branches a")
    expect(grandchildren).to_have_text([f"{name}-try-{number}" for number in range(3)])
    grandchildren.first.click()
    expect(page.locator("main")).to_contain_text("Part of an incident")
