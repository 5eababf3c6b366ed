"""Mutes, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.pages import button, panel, sign
from tests.server.scenes import capped, double_charge, event, looping
from tests.support.notifying import TO_HOOK
from tests.support.processes import eventually
from tests.support.receivers import Mock
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_a_mute_is_in_sight_until_the_resolution_ends_it(server, visit, name):
    server.send(*looping(name, agent=name))
    page = visit(server, f"?run={name}")
    button(page, "Mute").click()
    sign(page, "Mute")
    expect(page.locator(".heading")).to_contain_text("muted by ana")
    assert name in [mute.get("run_id") for mute in server.get("/v1/mutes")["mutes"]]
    button(page, "Resolve stuck_loop").click()
    sign(page, "Record resolution")
    expect(page.locator(".heading")).not_to_contain_text("muted")
    server.send(*double_charge(name)[1:])
    server.wait_for_counts(name, critical=1)


def test_a_standing_mute_covers_future_runs_and_is_ended_in_its_list(server, visit, name):
    page = visit(server, "?view=mutes")
    button(page, "New standing mute").click()
    sign(page, "Mute")
    expect(page.get_by_role("dialog")).to_contain_text("Fill in an agent")
    page.get_by_role("dialog").get_by_label("Tool").fill("search")
    page.get_by_role("dialog").get_by_label("Label").fill(f"team = {name}")
    sign(page, "Mute")
    listed = panel(page, "Standing").locator("li", has_text=name)
    expect(listed).to_contain_text("tool search")
    start = {"agent": name, "labels": {"team": name}}
    server.send(*looping(f"{name}-1", **start), *capped(f"{name}-2", **start), *looping(name, agent=name))
    server.wait_for_counts(name, muted=1, warning=1, critical=1)
    listed.get_by_role("button", name="Unmute").click()
    server.wait_for_counts(name, warning=1, critical=2)


def test_muted_runs_that_are_resolved_or_recover_notify_nobody(tmp_path, visit):
    with Mock() as hook:
        (tmp_path / "routes.toml").write_text(f"{hook.as_webhook()}{TO_HOOK}")
        with Server(tmp_path, "--routes", tmp_path / "routes.toml") as server:
            hook.answer = 500  # so that their notices are still queued
            server.send(*(each for number in range(60) for each in looping(f"run-{number}")))
            page = visit(server)
            page.get_by_label("Select all on this page").check()
            button(page, "Select all 60").click()
            expect(page.locator(".bulk")).to_contain_text("60 runs selected")
            button(page, "Mute").click()
            sign(page, "Mute")
            expect(page.locator(".tile.muted")).to_have_text("60 Muted")
            hook.answer = 200
            server.send(*(event("progress", f"run-{number}", progress="moved") for number in range(30)))
            assert server.post("/v1/resolutions", by="ana", filter={})["runs"] == 30
            server.send(*looping("last"))
            eventually(hook.news)
            assert hook.news() == [("last", "firing", "stuck_loop")]


def test_two_peoples_mutes_are_both_kept_and_a_double_click_ends_one(tmp_path, visit):
    with Server(tmp_path) as server:
        server.post("/v1/mutes", by="bo", matching={"agent": "coder"}, for_s=604800)
        page = visit(server, "?view=mutes")
        button(page, "New standing mute").click()
        page.get_by_label("Agent").fill("coder")
        page.get_by_role("combobox", name="For").select_option(label="4 hours")
        sign(page, "Mute")
        expect(page.locator("#toast")).to_contain_text("covers nothing now")
        mutes = panel(page, "Standing").locator("li")
        expect(mutes).to_have_count(2)
        expect(mutes.filter(has_text="by ana")).to_contain_text(re.compile("ends in (4 h|3 h 5\\d min)"))

        first, second = (re.search(r"by (\w+),", text)[1] for text in mutes.all_inner_texts())
        mutes.first.get_by_role("button").hover()
        for count in (1, 2):  # the second lands once the other mute has moved up
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            expect(mutes).to_have_count(1)
        expect(page.locator("#toast")).to_have_text(f"Ended {first}'s mute of agent coder.")
        page.get_by_role("link", name="Actions").click()
        expect(panel(page, "Actions").locator("li", has_text="ended")).to_contain_text(f"{first}'s mute")
        assert [mute["by"] for mute in server.get("/v1/mutes")["mutes"]] == [second]


def test_a_mute_is_said_to_cover_just_what_it_does(embedded, visit, name):
    embedded.send(*looping(name, agent=name), *double_charge(name)[1:])
    embedded.post("/v1/mutes", by="bo", matching={"agent": name, "verdict": "stuck_loop"}, for_s=600)
    page = visit(embedded, f"?run={name}")
    expect(page.locator(".card", has_text="muted by bo").locator(".badge")).to_have_text(
        "critical: stuck_loop"
    )
    expect(page.locator(".heading")).not_to_contain_text("muted")

    button(page, "Mute").click()
    sign(page, "Mute")
    embedded.post("/v1/mutes", by="bo", matching={"agent": name}, for_s=300)
    button(page, "Unmute").click()
    expect(page.locator("#toast")).to_have_text(f"Ended ana's mute of {name}.")
    expect(page.locator(".heading")).to_contain_text("muted by bo")


def test_a_run_that_failed_under_a_standing_mute_is_told_when_that_ends(tmp_path, visit):
    with Mock() as hook:
        (tmp_path / "routes.toml").write_text(f"{hook.as_webhook()}{TO_HOOK}")
        with Server(tmp_path, "--routes", tmp_path / "routes.toml") as server:
            server.post("/v1/mutes", by="bo", matching={"agent": "coder"}, for_s=600)
            server.send(
                event("run_started", "run", agent="coder"), event("run_stopped", "run", cause="model_error")
            )
            server.send(*looping("other"))
            assert eventually(hook.news) == [("other", "firing", "stuck_loop")]
            page = visit(server, "?view=mutes")
            button(page, "Unmute").click()
            sign(page, "Unmute")
            eventually(lambda: ("run", "once", "failed") in hook.news(), hook.news)
