"""A run's view agrees with its verdicts, however long the run."""

import time
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.server import scenes
from tests.server.pages import button, fact, panel, sign
from tests.server.scenes import event, finished, good_steps, laps, looping
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_a_long_loop_is_counted_from_its_start_and_older_steps_can_be_reached(server, visit, name):
    useful = [each | {"ts": each["ts"] - 61} for each in [*good_steps(name, 10), *laps(name, ["a", "b"], 1)]]
    server.send(*useful, event("model_call", name), *laps(name, ["a", "b"], 229))
    page = visit(server, f"?run={name}")
    expect(panel(page, "Timeline")).to_contain_text("a cycle of 2 calls, 230 laps, from step 11")
    expect(page.locator(".card")).to_contain_text("repeated 230 times")
    expect(fact(page, "Last new evidence")).to_have_text("1 min ago")
    for extent in ("Steps 71 to 270 of 470", "Steps 1 to 70 of 470"):
        button(page, "Older").click()
        expect(panel(page, "Timeline")).to_contain_text(extent)
    expect(page.locator(".steps tbody tr").first).to_contain_text("lap 30")
    button(page, "Latest").click()
    expect(panel(page, "Timeline")).to_contain_text("Steps 271 to 470")


def test_with_history_cut_the_figures_and_the_policy_are_still_the_workers(gateway, visit, name, tmp_path):
    start = event("run_started", name, deadline_at=time.time() + 900)
    gateway.send(start, *good_steps(name, 10), *laps(name, ["a"], 230))
    gateway.wait_for_verdict(name, "stuck_loop")
    with Server(tmp_path, "--view-events", 40, kafka=gateway.kafka, policy="cleanup_margin_s = 77") as other:
        gateway.send(*laps(name, ["a"], 1))
        page = visit(other, f"?run={name}")
        expect(panel(page, "Timeline")).to_contain_text("a cycle of 1 call, 231 laps, from step 11")
        expect(panel(page, "Timeline")).to_contain_text("History is cut at")
        expect(page.locator("td.step").first).to_have_text("241")
        margins = {each.get("/v1/run", id=name)["budget"]["margin_s"] for each in (gateway, other)}
        assert len(margins) == 1
        assert 77 not in margins


def test_the_timeline_describes_the_present_loop_or_says_that_it_is_over(server, visit, name):
    server.send(*laps(name, ["a"], 6), *laps(name, ["b", "c"], 5))
    page = visit(server, f"?run={name}")
    title = panel(page, "Timeline").locator("header")
    expect(title).to_contain_text("a cycle of 2 calls, 5 laps, from step 7")
    server.send(*good_steps(name, 4))
    expect(title).to_contain_text("The loop is over: a cycle of 2 calls, 5 laps, from step 7 to 16")
    expect(page.locator(".dot.in-cycle:not(.past)")).to_have_count(0)
    server.send(*laps(name, ["d", "e", "f"], 4))
    expect(title).to_have_text("Timelinea cycle of 3 calls, 4 laps, from step 21; 2 others before it")
    expect(page.locator(".dot.in-cycle:not(.past) text")).to_have_text(list("ABC" * 4))


def test_among_hundreds_the_one_in_trouble_comes_first(server, visit, name):
    def lease(lease_id, **fields):
        return event(
            "lease", name, lease_id=lease_id, kind="dependency", expires_at=time.time() + 900, **fields
        )

    events = [*scenes.double_charge(name), lease("ownerless"), *looping(f"{name}-stuck", parent_run_id=name)]
    for n in range(230):
        events += [
            event("effect_intent", name, operation_id=f"mail-{n}", request_hash="h"),
            event("effect_transport", name, operation_id=f"mail-{n}", status="ok", receipt_hash="h"),
            lease(f"lease-{n}", owner="queue"),
            event("lease_released", name, lease_id=f"lease-{n}"),
            event("progress", name, progress=str(n)),
        ]
    children = (each for n in range(60) for each in finished(f"{name}-{n}", parent_run_id=name))
    server.send(*events, lease("valid", owner="queue"), *children)
    page = visit(server, f"?run={name}")
    expect(panel(page, "Effects")).to_contain_text("200 of 231 operations, trouble first")
    expect(panel(page, "Effects").locator("li").first).to_contain_text("duplicate_effect")
    expect(panel(page, "Leases").locator(".badge").nth(0)).to_contain_text("no_owner")
    expect(panel(page, "Leases").locator(".badge").nth(1)).to_contain_text("held")
    expect(panel(page, "Children")).to_contain_text("List 61 children")
    expect(panel(page, "Children").locator("a.name").first).to_have_text(f"{name}-stuck")


def test_each_receipt_stands_beside_its_own_attempt_and_what_was_ignored_says_so(server, visit, name):
    pay = {"operation_id": "pay"}
    intent = {**pay, "request_hash": "h", "idempotency_key": "k"}
    server.send(
        *(event("effect_intent", name, **intent, attempt=attempt) for attempt in (1, 2)),
        event("effect_transport", name, **pay, status="ok", receipt_hash="another"),
        event("effect_probe", name, **pay, request_hash="another", matches=1, authoritative=True),
        event("effect_intent", name, **intent, attempt=3),
        event("effect_transport", name, **pay, status="ok", receipt_hash="h"),
    )
    attempts = panel(visit(server, f"?run={name}"), "Effects").locator(".receipt")
    expect(attempts).to_contain_text(["no answer", "attempt 2", "with a receipt"])
    expect(attempts.nth(1).locator("em")).to_have_text(["ignored: for another request"] * 2)
    expect(attempts.nth(2).locator("em")).to_have_count(0)


def test_a_card_has_the_figures_of_now(server, visit, name):
    start = {"deadline_at": time.time() + 595, "estimated_remaining_s": 2000}
    server.send(
        event("run_started", name, 305, **start), event("heartbeat", name, 110), event("heartbeat", name)
    )
    assert server.wait_for_verdict(name, "timeout_risk")["reason"].startswith("15 min left")
    page = visit(server, f"?run={name}")
    expect(page.locator(".card", has_text="timeout_risk").locator(".reason")).to_contain_text("9 min")
    expect(panel(page, "Deadline")).to_contain_text("9 min")


def test_a_resolution_takes_a_note_and_leaves_the_last_event_alone(server, visit, name):
    server.send(*looping(name))
    page = visit(server, f"?run={name}")
    button(page, "Resolve stuck_loop").click()
    last_event = fact(page, "Last event").locator("time").get_attribute("datetime")
    page.get_by_label("False alarm").check()
    page.get_by_label("Note").fill("It polls on purpose")
    sign(page, "Record resolution")
    expect(panel(page, "History")).to_contain_text("A false alarm. It polls on purpose")
    server.wait_for_run(name, lambda run: run["total_steps"] == 4)
    expect(fact(page, "Last event").locator("time")).to_have_attribute("datetime", last_event)


def test_a_child_opened_while_offline_does_not_show_its_parent(embedded, visit, name):
    embedded.send(*scenes.researcher(name))
    page = visit(embedded, f"?run={name}")
    child = panel(page, "Children").locator("a.name")
    child.wait_for()
    page.context.set_offline(True)
    child.click()
    expect(page.locator("h1")).to_have_text(f"Cannot show {name}-sources just now")
    page.context.set_offline(False)
    expect(page.locator("h1")).to_have_text(f"{name}-sources")


def test_it_shows_the_spend_the_loops_cost_and_what_the_guard_did(server, visit, name):
    thought = event("model_call", name, input_tokens=900, output_tokens=100, cost_usd=0.25)
    turns = [each for call in laps(name, ["search"], 5) for each in (thought, call)]
    nudge = event("guard_acted", name, action="nudge", verdict="stuck_loop")
    server.send(event("run_started", name, budget_usd=10), *turns, nudge)
    page = visit(server, f"?run={name}")
    expect(panel(page, "Spend")).to_contain_text("$1.25 of $10.00")
    expect(page.locator(".card")).to_contain_text("has cost 4,000 tokens and $1.00")
    expect(panel(page, "Guard").locator(".badge")).to_have_text("info: not recovered yet")
    server.send(*good_steps(name, 4))
    expect(panel(page, "Guard").locator(".badge")).to_have_text("ok: recovered")
    expect(panel(page, "Guard")).to_contain_text("after step 5")


def test_a_calls_letter_holds_still_while_a_long_loop_goes_on(embedded, visit, name):
    embedded.send(*laps(name, ["a", "b", "c"], 80))
    page = visit(embedded, f"?run={name}")
    for step, (tool, letter) in enumerate(["aA", "bB"], start=241):
        embedded.send(*laps(name, [tool], 1))
        expect(page.locator("td.step").first).to_have_text(str(step))
        expect(page.locator("td.cycle").first).to_have_text(f"{letter} lap 81")


def test_every_equal_reply_is_counted(embedded, visit, name):
    embedded.send(*(event("model_call", name, reply="sorry") for _ in range(230)))
    page = visit(embedded, f"?run={name}")
    expect(page.locator(".card")).to_contain_text("230 times")
    expect(panel(page, "Timeline")).to_contain_text("the same reply 230 times")


def test_an_attempt_made_after_a_restart_gets_no_earlier_answer(embedded, visit, name):
    intent = {"operation_id": "pay", "request_hash": name, "idempotency_key": "k", "attempt": 1}
    embedded.send(
        *(event("run_started", name), event("effect_intent", name, **intent)),
        *(event("run_started", name), event("effect_intent", name, **intent)),
        event("effect_transport", name, operation_id="pay", status="ok"),
    )
    attempts = panel(visit(embedded, f"?run={name}"), "Effects").locator(".receipt")
    expect(attempts.locator("div:nth-child(2) dd")).to_contain_text(["no answer", "ok"])


def test_a_budget_that_cannot_be_checked_is_a_warning_and_its_figure_is_not_green(embedded, visit, name):
    embedded.send(
        event("run_started", name, budget_usd=5), event("model_call", name, model="m", input_tokens=9)
    )
    page = visit(embedded, f"?run={name}")
    expect(page.locator(".card .badge")).to_have_text("warning: unpriced")
    expect(panel(page, "Spend").locator(".warning")).to_contain_text("the true figure may be higher")


@pytest.mark.parametrize("width", [375, 760])
def test_the_numbers_of_many_laps_do_not_run_together(embedded, visit, name, width):
    embedded.send(*laps(name, ["a"], 1020))
    page = visit(embedded, f"?run={name}", viewport={"width": width, "height": 700})
    expect(page.locator("td.step").first).to_have_text("1,020")
    boxes = page.locator(".lap-name:not(:empty)").evaluate_all(
        "all => all.map(one => one.getBoundingClientRect())"
    )
    assert len(boxes) > 2
    assert all(left["right"] + 4 < right["left"] for left, right in pairwise(boxes))


def test_a_budget_that_is_just_passed_and_an_approval_that_cannot_resume_show_it(embedded, visit, name):
    approval = {"lease_id": "ok", "kind": "approval", "owner": "finance", "expires_at": time.time() + 900}
    embedded.send(
        event("run_started", name, budget_usd=1),
        event("model_call", name, input_tokens=9, cost_usd=1.004),
        event("lease", name, **approval),
    )
    page = visit(embedded, f"?run={name}")
    expect(panel(page, "Leases").locator(".badge")).to_contain_text("warning")
    expect(panel(page, "Spend")).to_contain_text("$1.004 of $1.00")
