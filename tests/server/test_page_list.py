"""The list of runs, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.pages import names, sign
from tests.server.scenes import awaiting_approval, capped, event, finished, healthy, looping

pytestmark = pytest.mark.slow


def test_it_updates_by_itself_with_the_worst_first(server, visit, name):
    page = visit(server, f"?q={name}")
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    server.send(*finished(f"{name}-done"), *looping(f"{name}-loop"), *awaiting_approval(f"{name}-wait"))
    server.send(*capped(f"{name}-cap"))
    expect(names(page)).to_have_text([f"{name}-{kind}" for kind in ("loop", "cap", "wait", "done")])
    expect(page.locator("h1")).to_have_text("2 matching runs need you")
    expect(page.locator(".tile")).to_have_text(["1 Critical", "1 Warning", "0 Muted", "1 Running", "1 Ended"])
    expect(page.locator("td.verdict")).to_contain_text(["stuck_loop", "bounded_stop", "waiting", "finished"])
    expect(page.locator("tr.run").first).to_contain_text(server.verdicts(f"{name}-loop")[-1]["next_action"])
    expect(page).to_have_title(re.compile(r"^\(\d+\) runvitals$"))


def test_filters_live_in_the_url(embedded, visit, name):
    embedded.send(*looping(f"{name}-1", agent=name, labels={"team": "a&b"}), *capped(f"{name}-2", agent=name))
    embedded.send(*capped(f"{name}-3", agent=name, task_class=name), *capped(f"{name}-stranger"))
    page = visit(embedded, "?utm_source=chat")
    page.get_by_role("combobox", name="Agent").select_option(name)
    expect(names(page)).to_have_count(3)
    page.get_by_role("combobox", name="Label").select_option("team=a&b")
    expect(names(page)).to_have_text([f"{name}-1"])
    page.go_back()
    page.get_by_role("combobox", name="Verdict", exact=True).select_option("bounded_stop")
    page.get_by_label("Task class").select_option(name)
    page.get_by_role("link", name="Warning").click()
    page.get_by_label("Search").press_sequentially("step CAP", delay=60)
    expect(page).to_have_url(
        f"{embedded.url}/?agent={name}&verdict=bounded_stop&task_class={name}&group=warning&q=step+CAP"
    )
    page.reload()
    expect(names(page)).to_have_text([f"{name}-3"])
    expect(page.get_by_label("Search")).to_have_value("step CAP")
    expect(page.get_by_role("combobox", name="Agent")).to_have_value(name)


def test_it_pages_and_acts_on_all_that_match(embedded, visit, name):
    embedded.send(*(each for number in range(60) for each in capped(f"{name}-{number}", agent=name)))
    embedded.send(*healthy(f"{name}-fine", agent=name), *capped(f"{name}-stranger"))
    page = visit(embedded, f"?agent={name}")
    page.get_by_role("link", name="Next page").click()
    expect(names(page)).to_have_count(11)
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Mute").click()
    sign(page, "Mute")
    embedded.wait_for_counts(name, warning=50, muted=10, running=1)

    page.get_by_role("link", name="10 Muted").click()
    expect(page.locator("td.why").first).to_contain_text("muted by ana")
    page.get_by_role("checkbox").nth(1).check()
    page.get_by_role("button", name="Unmute").click()
    page.get_by_role("link", name="9 Muted").click()
    expect(names(page)).to_have_count(50)

    page.get_by_role("checkbox").nth(1).check()
    page.get_by_role("button", name="Select all 60").click()
    page.get_by_role("button", name="Resolve").click()
    sign(page, "Record resolution")
    expect(page.get_by_role("status")).to_have_text("Resolved 60 verdicts in 60 runs.")
    expect(page.locator("h1")).to_have_text("No matching run needs you")
    assert embedded.get("/v1/run", id=f"{name}-stranger")["group"] == "warning"


def test_it_works_by_keyboard_and_keeps_the_focus_while_runs_move(embedded, visit, name):
    embedded.send(*looping(f"{name}-a"), *capped(f"{name}-b"))
    page = visit(embedded)
    keys, capped_run = page.keyboard, page.get_by_role("link", name=f"{name}-b")
    page.wait_for_selector("tr.run")
    keys.press("/")
    keys.type(name)
    expect(page).to_have_url(re.compile(f"q={name}$"))
    expect(names(page)).to_have_count(2)
    keys.press("Enter")
    keys.press("j")
    embedded.send(event("progress", f"{name}-a", progress="moved"))
    expect(names(page)).to_have_text([f"{name}-b", f"{name}-a"])
    expect(capped_run).to_be_focused()

    keys.press("Enter")
    expect(page.locator("h1")).to_have_text(f"{name}-b")
    keys.press("Escape")
    expect(capped_run).to_be_focused()
    expect(page.get_by_label("Search")).to_have_value(name)
    keys.press("r")
    keys.type("jo marks")
    keys.press("Enter")
    assert embedded.wait_for_verdict(f"{name}-b", "resolved")["evidence"]["by"] == "jo marks"


def test_it_follows_the_systems_theme_until_told_otherwise(embedded, visit):
    light, dark = "rgb(245, 246, 248)", "rgb(14, 17, 22)"
    expect(visit(embedded, color_scheme="light").locator("body")).to_have_css("background-color", light)
    page = visit(embedded, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
