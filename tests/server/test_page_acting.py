"""From an alarm to an action, in Chromium: links, orders, roles, marks, and the record of it all."""

import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

import runvitals
from tests.server import scenes
from tests.server.pages import button, fact, panel, sign
from tests.server.scenes import action, event, good_steps, healthy, looping
from tests.support.processes import PATIENCE_S, eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow

LAP_S = 0.1


def test_a_looping_agent_is_stopped_from_the_page(server, visit, name):
    stopped, give_up, laps = threading.Event(), threading.Event(), []

    def agent():
        guard = runvitals.Guard(remote=True, nudge=False)
        client = runvitals.Client(server.url)
        with client, suppress(runvitals.GuardStop), client.run("researcher", run_id=name, guard=guard) as run:
            while not give_up.wait(LAP_S):
                run.steer()
                run.call("search", {"query": "refund policy"}).finish("No results.")
                laps.append(None)
        stopped.set()

    thread = threading.Thread(target=agent)
    thread.start()
    try:
        page = visit(server, f"?run={name}")
        expect(page.locator(".card .badge")).to_have_text("critical: stuck_loop")
        button(page, "Stop").click()
        sign(page, "Stop")
        laps.clear()
        assert stopped.wait(PATIENCE_S)
        assert len(laps) * LAP_S < 5  # by the agent's own pace, which a busy machine slows too
    finally:
        give_up.set()
        thread.join()
    expect(panel(page, "Orders").locator(".badge")).to_have_text("ok: done")
    expect(fact(page, "State")).to_have_text("Ended")
    expect(panel(page, "Who did what")).to_contain_text("asked to stop")


def test_a_note_is_asked_and_then_done_and_a_run_that_takes_none_says_how(embedded, visit, name):
    embedded.send(*healthy(name, remote=True), *healthy(f"{name}-deaf"))
    page = visit(embedded, f"?run={name}")
    button(page, "Send a note").click()
    page.get_by_label("Note", exact=True).fill("Try the archive")
    sign(page, "Send")
    expect(panel(page, "Orders").locator(".badge")).to_have_text("info: asked")
    expect(panel(page, "Who did what")).to_contain_text("Try the archive")
    (order,) = embedded.get("/v1/run", id=name)["orders"]
    embedded.send(event("guard_acted", name, action="note", order_id=order["id"]))
    expect(panel(page, "Orders").locator(".badge")).to_have_text("ok: done")

    page = visit(embedded, f"?run={name}-deaf")
    expect(page.locator(".tools")).to_contain_text("Guard(remote=True)")
    expect(button(page, "Stop")).to_have_count(0)


@pytest.mark.parametrize("view", ["incident=chain:{}", "run={}-extra"])
def test_a_whole_chain_is_asked_to_stop(embedded, visit, name, view):
    members = (event("run_started", f"{name}-{n}", chain_id=name, remote=True) for n in ("extra", "other"))
    embedded.send(*members, *scenes.respawning(name))
    page = visit(embedded, f"?{view.format(name)}")
    button(page, "Stop").click()
    if view.startswith("run"):
        page.get_by_label("And the rest of its chain").check()
    sign(page, "Stop")
    expect(page.locator("#toast")).to_have_text("Asked 2 runs. Passed over 2 runs that cannot take orders.")


def test_a_run_shows_its_call_in_flight_and_links_out(tmp_path, visit):
    with Server(tmp_path, "--link", "Logs=https://logs.example/?agent={agent}") as server:
        server.send(
            event("run_started", "run", 200, agent="a&b"),
            event("action_started", "run", 185, call_id="1", tool="render", timeout_s=900),
            event("heartbeat", "run"),
            *scenes.outage("search"),
        )
        page = visit(server, "?run=run")
        expect(fact(page, "Doing now")).to_contain_text("render, for 3 min")
        logs = page.get_by_role("link", name="Logs")
        expect(logs).to_have_attribute("href", "https://logs.example/?agent=a%26b")
        expect(logs).to_have_attribute("target", "_blank")
        expect(visit(server, "?incident=tool:search").get_by_role("link", name="Logs")).to_be_visible()


def test_each_role_gets_its_own_buttons_and_acts_under_its_own_name(tmp_path, visit):
    named = [f"--named-token={each}" for each in ("rae:read:r-secret", "abe:act:a-secret")]
    with Server(tmp_path, *named, token="s3cret") as server:
        server.send(*looping("run", remote=True))

        def open_as(token):
            page = visit(server, "?run=run")
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(".card")).to_be_visible()
            return page

        reader, actor = open_as("r-secret"), open_as("a-secret")
        expect(reader.locator("#me")).to_have_text("rae, read")
        reader.keyboard.press("m")
        expect(reader.locator("main button, dialog")).to_have_count(0)
        button(actor, "Resolve stuck_loop").click()
        expect(actor.get_by_label("Your name")).to_have_count(0)
        actor.get_by_label("False alarm").check()
        button(actor, "Record resolution").click()
        expect(button(actor, "Save as remedied.toml")).to_be_visible()
        expect(button(actor, "Apply")).to_have_count(0)
        reader.get_by_role("link", name="Actions").click()
        expect(panel(reader, "Actions").locator("li")).to_contain_text(["aberesolved loop ofrun"])


def test_alarms_that_are_over_are_marked_and_their_offers_add_up(tmp_path, visit):
    with Server(tmp_path) as server:
        for agent in ("one", "two"):
            server.send(*looping(agent, agent=agent), *good_steps(agent, 4))
            server.send(event("run_stopped", agent, cause="natural"))
        pages = [visit(server, f"?run={agent}") for agent in ("one", "two")]
        for page in pages:
            button(page, "Mark stuck_loop as real or false").click()
            page.get_by_label("False alarm").check()
            sign(page, "Mark")
            expect(button(page, "Apply")).to_be_visible()
        for page in pages:
            button(page, "Apply").click()
            expect(page.locator("#toast")).to_contain_text("The policy in force is now")
        assert [one["by"] for one in server.get("/v1/actions")["actions"][:2]] == ["ana", "ana"]
        expect(panel(pages[0], "Who did what")).to_contain_text("A false alarm.")
        server.send(*looping("next-one", agent="one"), *looping("next-two", agent="two"))
        assert [one["run_id"] for one in server.verdicts(to="stuck_loop")] == ["one", "two"]


def test_a_second_resolution_keeps_its_note(embedded, visit, name):
    embedded.send(*looping(name))
    page = visit(embedded, f"?run={name}")
    button(page, "Resolve stuck_loop").click()
    embedded.post("/v1/resolutions", by="bo", runs=[name], note="Restarted it")
    page.get_by_label("Note").fill("The index was down")
    sign(page, "Record resolution")
    expect(page.locator("main q")).to_contain_text(["The index was down", "Restarted it"])


def test_what_is_resolved_and_goes_on_is_neither_green_nor_over(embedded, visit, name):
    embedded.send(*looping(name), *scenes.outage(f"{name}-tool"))
    embedded.post("/v1/resolutions", by="ana", runs=[name])
    eventually(
        lambda: embedded.post("/v1/resolutions", by="ana", incidents=[f"tool:{name}-tool"])["incidents"]
    )
    embedded.send(action(name, "search", "q", "none"), *scenes.failing(f"{name}-late", f"{name}-tool"))
    for query, place in [(f"?run={name}", ".card"), (f"?q={name}&group=running", "td.verdict")]:
        expect(visit(embedded, query).locator(f"{place} .badge")).to_have_text(
            "info: resolved, and still going on"
        )
    page = visit(embedded, f"?incident=tool:{name}-tool")
    expect(fact(page, "State")).to_have_text("Resolved, and still going on; was outage")


def test_an_inferred_verdict_says_so_and_names_its_line_of_policy(embedded, visit, name):
    lost = action(name, "refund_order", 1, None, error_class="TimeoutError", unanswered=True)
    embedded.send(
        lost, action(name, "refund_order", 1, "refunded"), event("guard_acted", name, action="hold")
    )
    page = visit(embedded, f"?run={name}")
    expect(page.locator(".card .what")).to_contain_text("unsafe_retryinferred")
    expect(page.locator(".card")).to_contain_text('tool.refund_order.access = "write"')
    expect(panel(page, "Effects")).not_to_contain_text("not kept")
    expect(panel(page, "Guard")).to_contain_text("Held a call")


def test_a_run_that_cannot_be_judged_is_not_green_and_its_agent_is_named(tmp_path, visit):
    with Server(tmp_path) as server:
        calls = (event("action", "run", tool="search") for _ in range(8))
        server.send(
            event("run_started", "run", agent="opaque"), *calls, event("run_stopped", "run", cause="natural")
        )
        page = visit(server)
        expect(page.locator("td.verdict .badge")).to_have_text("info: not judged")
        expect(panel(page, "Cannot be judged")).to_contain_text("opaque8 calls not judged")
