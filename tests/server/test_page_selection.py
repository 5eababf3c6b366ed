"""An action applies to what the person chose, and to nothing else."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.pages import PHONE, button, menu, names, sign
from tests.server.scenes import capped, double_charge, looping

pytestmark = pytest.mark.slow


def many(scene, name, count, first=0):
    return [each for number in range(first, first + count) for each in scene(f"{name}-{number}", agent=name)]


def test_select_all_takes_no_run_that_comes_later_and_spares_one_that_is_unticked(embedded, visit, name):
    embedded.send(*many(capped, name, 61))
    page = visit(embedded, f"?agent={name}")
    page.get_by_label("Select all on this page").check()
    button(page, "Select all 61").click()
    expect(page.locator(".bulk")).to_contain_text("61 runs selected")
    spared = names(page).nth(3).inner_text()
    page.get_by_label(f"Select {spared}", exact=True).uncheck()
    expect(page.locator(".bulk")).to_contain_text("60 runs selected")
    button(page, "Mute").click()
    embedded.send(*many(capped, name, 1, first=61))
    sign(page, "Mute")
    expect(page.get_by_role("status")).to_have_text("Muted 60 runs.")
    left = embedded.get("/v1/runs", agent=name, group="warning")["runs"]
    assert {run["run_id"] for run in left} == {spared, f"{name}-61"}


def test_the_rows_and_the_selection_hold_still_while_runs_arrive(embedded, visit, name):
    embedded.send(*many(capped, name, 50))
    page = visit(embedded, f"?agent={name}")
    page.get_by_label("Select all on this page").check()
    before = names(page).all_inner_texts()
    embedded.send(*many(looping, name, 10, first=50))
    expect(page.locator(".tile.critical")).to_have_text("10 Critical")
    assert names(page).all_inner_texts() == before
    expect(page.locator("td.pick :checked")).to_have_count(50)
    page.keyboard.press("Escape")
    expect(page.locator("tr.run.critical")).to_have_count(10)


def test_no_old_rows_stay_under_a_new_filter_while_the_server_is_away(embedded, visit, name):
    embedded.send(*many(capped, name, 2), *many(looping, name, 1, first=2))
    page = visit(embedded, f"?agent={name}")
    page.get_by_label("Select all on this page").check()
    page.context.set_offline(True)
    menu(page, "Verdict").select_option("stuck_loop")
    expect(page.locator("h1")).to_have_text("Cannot tell which runs need you")
    expect(page.locator("tr.run, .bulk")).to_have_count(0)
    page.context.set_offline(False)
    expect(names(page)).to_have_text([f"{name}-2"])


def test_a_key_resolves_the_run_in_focus_and_the_focus_goes_on_to_the_next(embedded, visit, name):
    embedded.send(*looping(f"{name}-a"), *looping(f"{name}-b"), *double_charge(f"{name}-c"))
    embedded.send(*capped(f"{name}-d"))
    page = visit(embedded, f"?q={name}&group=critical&group=warning")
    expect(names(page)).to_have_count(4)
    for key in ("j", "r", "Escape", "j", "j", "r"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").locator("h2")).to_have_text(
        f"Resolve duplicate_effect of charge in {name}-c"
    )
    page.keyboard.type("ana")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text([f"{name}-{letter}" for letter in "abd"])
    expect(names(page).last).to_be_focused()


def test_in_a_runs_view_a_key_resolves_the_card_in_focus(embedded, visit, name):
    charges = [{"operation_id": one, "matches": 2, "authoritative": True} for one in ("first", "second")]
    embedded.send(*(looping(name)[0] | {"type": "effect_probe", **charge} for charge in charges))
    page = visit(embedded, f"?run={name}")
    expect(page.locator(".card code")).to_have_text(["second", "first"])
    for key in "jjr":
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("duplicate_effect of first")
    sign(page, "Record resolution")
    expect(page.locator(".card code")).to_have_text(["second"])
    expect(page.locator(".card button")).to_be_focused()


def test_resolving_the_last_page_shows_the_rest(embedded, visit, name):
    embedded.send(*many(capped, name, 52))
    page = visit(embedded, f"?agent={name}&group=warning")
    page.get_by_role("link", name="Next page").click()
    expect(names(page)).to_have_count(2)
    page.get_by_label("Select all on this page").check()
    button(page, "Resolve").click()
    sign(page, "Record resolution")
    expect(names(page)).to_have_count(50)
    expect(page).not_to_have_url(re.compile("after"))


def test_select_all_takes_as_many_as_it_says_though_more_have_come(embedded, visit, name):
    embedded.send(*many(capped, name, 60))
    page = visit(embedded, f"?agent={name}")
    page.get_by_label("Select all on this page").check()
    expect(button(page, "Select all 60")).to_be_visible()
    embedded.send(*many(capped, name, 5, first=60))
    expect(page.locator(".tile.warning")).to_have_text("65 Warning")
    button(page, "Select all 60").click()
    expect(page.locator(".bulk")).to_contain_text("60 runs selected")


def test_on_a_phone_nothing_lies_over_the_selections_bar(embedded, visit, name):
    embedded.send(*many(capped, name, 20))
    page = visit(embedded, f"?agent={name}", **PHONE)
    page.locator("td.pick input").first.check()
    covered = """bar => [...Array(30).keys()].filter(step => {
        scrollTo(0, 10 * step);
        const { x, y, width, height } = bar.getBoundingClientRect();
        return !bar.contains(document.elementFromPoint(x + width / 4, y + height / 2));
    })"""
    assert page.locator(".bulk").evaluate(covered) == []


def test_a_slow_save_that_was_cancelled_leaves_the_next_dialog_open(embedded, visit, name):
    embedded.send(*looping(name))
    page, held = visit(embedded, f"?run={name}"), []
    page.route("**/v1/mutes", lambda route: held.append(route))
    button(page, "Mute").click()
    sign(page, "Mute")
    button(page, "Cancel").click()
    button(page, "Mute").click()
    held[0].continue_()
    expect(page.locator("#toast")).to_have_text("Muted 1 run.")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_selection_lasts_over_pages(embedded, visit, name):
    embedded.send(*many(capped, name, 52))
    page = visit(embedded, f"?agent={name}")
    page.locator("td.pick input").first.check()
    page.get_by_role("link", name="Next page").click()
    expect(names(page)).to_have_count(2)
    page.get_by_label("Select all on this page").check()
    button(page, "Resolve").click()
    sign(page, "Record resolution")
    embedded.wait_for_counts(name, warning=49, ended=3)


def test_the_focus_goes_to_the_next_alarm_when_its_run_is_resolved_or_leaves(embedded, visit, name):
    embedded.send(*many(capped, name, 3))
    page = visit(embedded, f"?agent={name}")
    expect(names(page)).to_have_count(3)
    _, second, third = names(page).all_inner_texts()
    for key in "jr":
        page.keyboard.press(key)
    sign(page, "Record resolution")
    expect(page.get_by_role("link", name=second)).to_be_focused()

    page = visit(embedded, f"?agent={name}&group=critical&group=warning")
    expect(names(page)).to_have_count(2)
    page.keyboard.press("j")
    embedded.send(*many(looping, name, 2, first=3))
    embedded.post("/v1/resolutions", by="bo", runs=[second])
    expect(page.get_by_role("link", name=third)).to_be_focused()
