"""The Trends page and the HTML report, in a real browser."""

import re
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.server.scenes import looping
from tests.support.processes import run_command
from tests.support.server import Server
from tests.trends.fleet import run, week, write_store

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> & " + "long" * 30
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("fleet"), int(time.time())
    odd = run(MARKUP, now - 100, "looped", MARKUP, agent=MARKUP, labels={"note": MARKUP})
    write_store(folder / "data", [*(events for _, events in week(999, now)), odd])
    with Server(folder) as server:
        yield server


def headline(page, title):
    return page.locator(".headlines > *", has=page.get_by_text(title, exact=True)).locator("strong")


def row(page, table, name):
    return page.get_by_role("region", name=table).locator("tr", has=page.get_by_role("rowheader", name=name))


def test_from_the_list_to_a_figure_to_its_runs_and_back(visit, fleet):
    page = visit(fleet)
    page.get_by_role("link", name="Trends").click()
    expect(page.get_by_role("link", name="24 hours")).to_have_attribute("aria-current", "true")
    page.get_by_role("link", name="7 days").click()
    expect(headline(page, "Runs")).to_have_text("1,000")
    for figure in (row(page, "Worst tools", "fetch").locator("a"), page.locator(".plot-bars a").last):
        count = int(re.search(r"(\d+) of", figure.get_attribute("title") or figure.inner_text())[1])
        figure.click()
        expect(page.locator("tr.run")).to_have_count(count)
        page.go_back()
        expect(headline(page, "Runs")).to_have_text("1,000")
    dearest = page.get_by_role("region", name="Dearest loops").locator("tbody tr").nth(1)
    run_id = dearest.locator("th").inner_text()
    dearest.locator("a").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(run_id)


def test_a_regression_is_told_from_noise(visit, fleet):
    page = visit(fleet, "?view=trends&last=7d")
    menu = page.get_by_label("Compare", exact=True)
    menu.focus()
    menu.select_option("version")
    expect(row(page, "version=v1 against version=v2", "stuck_loop")).to_contain_text("worse")
    expect(row(page, "version=v1 against version=v2", "bounded_stop")).to_contain_text("could be noise")
    expect(menu).to_be_focused()
    page.get_by_label("Baseline", exact=True).select_option("version=v2")
    page.reload()
    expect(row(page, "version=v2 against version=v1", "stuck_loop")).to_contain_text("better")


def test_an_agent_is_chosen_and_a_span_is_typed_and_shown_in_utc_like_the_figures(visit, fleet):
    page = visit(fleet, "?view=trends", timezone_id="Asia/Tokyo")
    page.get_by_role("button", name="Agent…").click()
    page.get_by_role("button", name="coder (").click()
    since = int(time.time() - 3 * 86_400) // 60 * 60
    page.get_by_role("button", name="Between").click()
    page.get_by_label("From", exact=True).fill(f"{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M}")
    page.get_by_role("button", name="Filter").click()
    expect(headline(page, "Runs")).to_have_text(
        str(fleet.get("/v1/trends", since=since, agent="coder")["all"]["runs"])
    )
    shown = f"{datetime.fromtimestamp(since, UTC):%H:%M}"
    expect(page.locator("main header small")).to_have_text(re.compile(f"{shown}.*UTC$"))
    page.get_by_role("link", name="agent: coder").click()
    expect(headline(page, "Runs")).to_have_text(str(fleet.get("/v1/trends", since=since)["all"]["runs"]))


def test_names_stay_text_and_fit_a_phone(visit, fleet):
    page = visit(fleet, "?view=trends&last=7d&compare=version%3Dv1&compare=version%3Dv2", viewport=PHONE)
    link = row(page, "Worst agents", MARKUP).locator("a")
    expect(link).to_be_visible()
    overflows = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
    assert (
        page.locator("html, .trends .panel").evaluate_all(overflows) == page.locator("main img").count() == 0
    )
    link.click()
    expect(page.locator("tr.run")).to_have_count(1)


def test_an_empty_span_and_a_bad_one_say_so(visit, fleet):
    expect(visit(fleet, "?view=trends&since=5&until=9").locator("main")).to_contain_text(
        "No runs in this span"
    )
    expect(visit(fleet, "?view=trends&last=soon").locator("main")).to_contain_text("as in 24h")


def test_no_old_figure_stays_under_a_new_question(visit, fleet):
    page = visit(fleet, "?view=trends&last=7d")
    expect(headline(page, "Runs")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_label("Compare", exact=True).select_option("team")
    expect(page.locator("#problems")).to_contain_text("Not updating")
    expect(page.locator(".trends")).to_have_count(0)
    page.context.set_offline(False)
    expect(page.locator(".comparison")).to_contain_text("team=team-6")


def test_live_runs_show_with_or_without_a_broker(visit, server, name):
    server.send(*looping(name, agent=name))
    server.wait_for_verdict(name, "stuck_loop")
    page = visit(server, f"?view=trends&agent={name}")
    expect(headline(page, "Had an alarm")).to_have_text("100%")
    headline(page, "Had an alarm").click()
    expect(page.locator("tr.run")).to_contain_text(name)


def test_the_html_file_stands_alone_or_links_to_the_server(browser, fleet, tmp_path):
    with browser.new_context() as context:
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        for name, options in {"alone.html": [], "linked.html": ["--url", fleet.url]}.items():
            assert (
                run_command("report", "--data", fleet.data, "--html", tmp_path / name, *options).returncode
                == 0
            )
        page.goto((tmp_path / "alone.html").as_uri())
        row(page, "Worst agents", MARKUP).locator("a").click()
        expect(page.locator(".run-ids:visible li")).to_have_text([MARKUP])
        assert asked == [(tmp_path / "alone.html").as_uri()]
        page.goto((tmp_path / "linked.html").as_uri())
        row(page, "Worst agents", MARKUP).locator("a").click()
        expect(page.locator("tr.run")).to_have_count(1)


def test_back_returns_to_the_same_place(visit, fleet):
    page = visit(fleet, "?view=trends&last=7d", viewport=PHONE)
    figure = row(page, "Worst tools", "fetch").locator("a")
    figure.click()
    expect(page.locator("tr.run").first).to_be_visible()
    page.go_back()
    expect(figure).to_be_in_viewport()


def test_the_version_seen_first_is_the_baseline(visit, tmp_path):
    now = int(time.time())
    runs = [
        run(f"{version}-{n}", now - ago + n, fate, labels={"version": version})
        for version, ago, fate in [("v9", 9000, "finished"), ("v10", 4000, "looped")]
        for n in range(40)
    ]
    write_store(tmp_path / "data", runs)
    with Server(tmp_path) as server:
        page = visit(server, "?view=trends")
        page.get_by_label("Compare", exact=True).select_option("version")
        expect(page.get_by_label("Baseline", exact=True)).to_have_value("version=v9")
        expect(page.locator(".comparison tr", has_text="stuck_loop")).to_contain_text(
            re.compile("v10.* worse|worse.* v10")
        )
