"""The report, in Chromium."""

import pytest
from playwright.sync_api import sync_playwright

from runvitals.streams.analysis.calibrate import cases
from runvitals.streams.analysis.calibrate.report import render_report
from tests.calibrate.histories import calibrated, fresh, many, run, same
from tests.support.browser import launch_chromium

pytestmark = pytest.mark.slow

HOSTILE = "\"'></title></svg></style><img src=x onerror=\"document.title='owned'\"><script>alert(1)</script>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """One false alarm, and one miss that a user's turns explain. Every name is hostile."""
    poll = {"tool": HOSTILE, "signature": "s", "error_class": HOSTILE}
    turns = [poll, {"type": "user_input"}, poll, {"type": "user_input", "after_s": 119}, poll]
    events = many(4, "fine", fresh(3), task_class=HOSTILE, gap_s=1)
    events += run("stuck-caught", fresh(3) + same(8), task_class=HOSTILE)
    events += run("stuck-missed", fresh(3) + turns, task_class=HOSTILE, gap_s=1)
    events += run(f"fine{HOSTILE}", fresh(150) + [poll] * 5, task_class=HOSTILE, cause=HOSTILE)
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render_report(calibrated(events), [HOSTILE]), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        page = browser.new_page(viewport={"width": 375, "height": 800})
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(path.as_uri())
        yield page
        browser.close()


def test_it_loads_nothing_and_names_stay_text(page):
    assert page.requested == [page.url]
    assert page.locator("img, script").count() == 0
    assert page.title() == "runvitals calibration"
    assert page.locator("#false .panel h2").inner_text() == f"fine{HOSTILE}"


def test_it_leads_with_the_held_out_figures_and_what_limits_them(page):
    assert page.locator(".headlines strong").all_inner_texts()[:3] == ["1 of 2", "1 of 5", "3"]
    assert "Too few labels" in page.locator(".caveat").first.inner_text()


def test_the_plot_puts_the_choice_at_its_false_alarms_and_its_catch(page):
    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = centre(page.locator("svg .chosen"))
    heights = [centre(rule)[1] for rule in page.locator("svg .rule").all()]

    assert x == pytest.approx(centre(page.locator("svg text", has_text="20%").last)[0], abs=1)
    assert y == pytest.approx((heights[0] + heights[-1]) / 2, abs=1)
    assert page.locator("svg .candidate").count() >= 100


def test_a_missed_run_shows_its_onset_its_repeats_and_what_came_between(page):
    missed = page.locator("#missed .panel")

    assert missed.locator("h2").all_inner_texts() == ["stuck-missed"]
    assert missed.locator(".onset .call").all_inner_texts() == ["A", "A", "A"]
    assert missed.locator(".between").all_inner_texts() == ["user", "user, 2 min"]


def test_a_long_run_is_drawn_around_its_false_alarm(page):
    assert page.locator("#false .step.alarm b").inner_text() == "154"
    assert page.locator("#false summary").inner_text() == "Steps 36 to 155 of 155"


def test_it_fits_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_with_no_labels_it_shows_the_runs_to_label_and_names_those_it_does_not_draw(monkeypatch):
    monkeypatch.setattr(cases, "MAX_UNLABELLED_DRAWN", 1)
    html = render_report(calibrated(many(2, "loop", same(5)) + run("calm", fresh(3))), ["history"])

    assert "Flagged, not labelled (2)" in html
    assert (html.count('class="steps"'), "loop-1" in html, "calm" in html) == (1, True, False)
