"""A false alarm's offer of a change of policy: its route, and in Chromium."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from runvitals.tables.policy import parse_policy
from tests.server import scenes
from tests.server.pages import PHONE, button, sign
from tests.support.processes import clean_environment, command_line
from tests.support.server import Server

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="alert(1)">"]\n['


def mark_false(page):
    button_in_card = page.locator(".card").get_by_role("button", name="Resolve")
    button_in_card.click()
    page.get_by_label("False alarm").check()
    sign(page, "Record resolution")
    return page.get_by_role("dialog", name="What would have prevented it")


def test_marking_a_false_alarm_offers_a_policy_that_keeps_the_one_in_force(server, visit, name):
    server.send(*scenes.looping(name, agent=name), *scenes.looping(f"{name}-twin", agent=name))
    server.wait_for_verdict(f"{name}-twin", "stuck_loop")
    offer = mark_false(visit(server, f"?run={name}"))

    expect(offer).to_contain_text("Change tool.search.poll_for_s from none to 3600.")
    expect(offer).to_contain_text(f"also drops 1 stuck_loop alarm: {name}-twin.")
    policy = parse_policy(offer.get_by_label("The changed policy").input_value())
    assert (policy.tools["search"].poll_for_s, policy.defaults.tick_grace_s) == (3600, 0.2)


def test_the_saved_file_is_applied_and_the_next_such_run_raises_nothing(tmp_path, visit):
    with Server(tmp_path) as server:
        server.send(*scenes.looping("first", agent=HOSTILE))
        page = visit(server, "?run=first", **PHONE)
        offer = mark_false(page)
        with page.expect_download() as saving:
            offer.get_by_role("button", name="Save as").click()
        saving.value.save_as(tmp_path / saving.value.suggested_filename)
        assert offer.locator("img").count() == 0
        assert offer.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
        command = command_line(*offer.locator("code").inner_text().split()[1:])
        subprocess.run(command, cwd=tmp_path, env=clean_environment(), check=True)
        server.send(*scenes.looping("second", agent=HOSTILE))
        assert "stuck_loop" not in [change["to"] for change in server.verdicts("second")]

        button(page, "Close").click()
        button(page, "What would have prevented it?").click()
        expect(offer).to_contain_text("does not raise this")


def test_it_says_when_no_setting_would_have_helped(embedded, visit, name):
    embedded.send(*scenes.capped(name))
    offer = mark_false(visit(embedded, f"?run={name}"))

    expect(offer).to_contain_text("No setting would have prevented this")
    expect(offer.locator("textarea")).to_have_count(0)


def test_an_incident_gets_an_offer_too(server, visit, name):
    server.send(*scenes.outage(name))
    offer = mark_false(visit(server, f"?incident=tool:{name}"))

    expect(offer).to_contain_text("Change outage_runs from 5 to 14.")


@pytest.mark.parametrize("body", [{}, {"runs": ["r"] * 101}, {"incidents": ["tool"]}, {"run": "r"}])
def test_a_question_that_makes_no_sense_is_refused(embedded, body):
    assert embedded.request("POST", "/v1/remedies", json.dumps(body)).status == 400
