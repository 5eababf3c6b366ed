"""Finding runs again: by label, by what they once were, by tool and by time."""

import time

import pytest
from playwright.sync_api import expect

import runvitals
from tests.server.pages import PHONE, button, menu, names, panel
from tests.server.scenes import action, event, finished, healthy, looping
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_labels_that_a_later_start_adds_are_found(server, visit, name):
    server.send(*healthy(name, labels={"stage": "early"}))
    server.wait_for_verdict(name, "working")
    server.send(event("run_started", name, labels={"later": name}))
    expect(names(visit(server, f"?label=later={name}"))).to_have_text([name])


def test_every_label_can_be_reached_and_combined(tmp_path, visit):
    labels = {f"key{number}": "x" for number in range(12)}
    with Server(tmp_path) as server:
        server.send(*(event("run_started", f"r{n}", labels={"ticket": str(n)}) for n in range(260)))
        server.send(*healthy("both", agent="a", labels=labels | {"ticket": "rare"}))
        server.send(*healthy("one", agent="a", labels=labels))
        page = visit(server, "?agent=a")
        page.locator("[data-stop=both]").get_by_role("button", name="+10 more").click()
        page.get_by_role("link", name="key11=x").click()
        menu(page, "Label").select_option("key3=x")
        expect(names(page)).to_have_count(2)
        menu(page, "Label").select_option(label="Find among all…")
        page.get_by_label("Containing").fill("RARE")
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text(["both"])
        expect(page).to_have_url(f"{server.url}/?agent=a&label=key11%3Dx&label=key3%3Dx&label=ticket%3Drare")
        page.get_by_role("link", name="label: ticket=rare").click()
        expect(names(page)).to_have_count(2)


def test_an_agent_that_looped_and_then_finished_is_found_and_still_shows_its_loop(embedded, visit, name):
    @runvitals.tool
    def search(query):
        return "No results."

    with runvitals.Client(embedded.url) as client, client.run(name):
        for _ in range(20):
            search("refund policy")
    embedded.send(*finished(f"{name}-clean", agent=name))
    page = visit(embedded, f"?agent={name}")
    expect(names(page)).to_have_count(2)
    menu(page, "Past verdict").select_option("stuck_loop")
    menu(page, "Tool").select_option("search")
    menu(page, "Time").select_option(label="Last hour")
    expect(page.locator("td.why .had")).to_have_text(["On the way: stuck_loop"])

    menu(page, "Time").select_option("between")
    page.get_by_label("To", exact=True).fill(
        time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() - 172800))
    )
    button(page, "Filter").click()
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    page.go_back()
    names(page).click()
    expect(panel(page, "Timeline")).to_contain_text(
        "It ended in a loop: a cycle of 1 call, 20 laps, from step 1"
    )


def test_on_a_phone_targets_suit_a_finger_and_long_tool_names_differ(embedded, visit, name):
    tools = [f"mcp__enterprise_github_server__pull_requests__{verb}" for verb in ("get", "list", "merge")]
    embedded.send(*looping(name), *(action(name, tool, 1, None) for tool in tools))
    embedded.send(event("run_stopped", name, cause="step_cap"))
    page = visit(embedded, f"?q={name}", **PHONE)

    def expect_large_targets():
        for target in page.locator(
            ":is(button, select, a.name, .tile, #views a, td.pick label):visible"
        ).all():
            box = target.bounding_box()
            assert box["height"] >= 44, target.evaluate("element => element.outerHTML")

    expect(names(page)).to_have_count(1)
    button(page, "Filters").tap()
    expect(menu(page, "Tool")).to_be_visible()
    expect_large_targets()
    names(page).tap()
    expect(page.locator(".lanes li")).to_contain_text(["search", "__get", "__list", "__merge"])
    assert page.locator(".lanes li").evaluate_all("all => all.every(li => li.scrollWidth <= li.clientWidth)")
    expect_large_targets()


def test_two_teams_mean_either_and_a_severity_can_be_searched_for(embedded, visit, name):
    for team, scene in {"a": looping, "b": healthy, "c": healthy}.items():
        embedded.send(*scene(f"{name}-{team}", labels={name: team}))
    page = visit(embedded, f"?label={name}=a")
    menu(page, "Label").select_option(f"{name}=b")
    expect(names(page)).to_have_text([f"{name}-a", f"{name}-b"])
    expect(names(visit(embedded, f"?q={name}+critical"))).to_have_text([f"{name}-a"])


def test_arrow_keys_open_a_menu_and_add_no_filter_until_one_is_chosen(tmp_path, visit):
    with Server(tmp_path) as server:
        server.send(*(each for team in "abc" for each in healthy(team, labels={"team": team})))
        page = visit(server)
        expect(names(page)).to_have_count(3)
        menu(page, "Label").focus()
        for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key, delay=100)
        expect(page).to_have_url(f"{server.url}/?label=team%3Db")
