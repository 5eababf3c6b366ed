import uuid
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from runvitals.kafka import KafkaSettings
from tests.server.scenes import QUICK_POLICY
from tests.support.browser import launch_chromium
from tests.support.processes import PATIENCE_S
from tests.support.server import Server
from tests.support.workers import Worker


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """Shared by one file alone, so that the order of files cannot matter. Never stop it."""
    with Server(tmp_path_factory.mktemp("embedded"), policy=QUICK_POLICY) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, broker):
    """`serve --broker` beside a worker. Shared too."""
    folder = tmp_path_factory.mktemp("gateway")
    kafka = KafkaSettings(broker=broker.address, prefix=f"test-{uuid.uuid4().hex[:12]}", partitions=3)
    with (
        Server(folder, kafka=kafka, policy=QUICK_POLICY) as server,
        Worker(kafka, folder, policy=folder / "policy.toml"),
    ):
        yield server


@pytest.fixture(params=["embedded", "gateway"])
def server(request):
    """Either way of running, which a client must not be able to tell apart."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def name():
    """For a run or an agent of this test's own."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so it must not outlive the module."""
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it throws, breaks its security policy, or asks any other host."""
    complaints = []
    with ExitStack() as stack:

        def open_page(server, query="", **options):
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.set_default_timeout(PATIENCE_S * 1000)
            page.on("pageerror", complaints.append)
            page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
            page.on("request", lambda ask: ask.url.startswith(f"{server.url}/") or complaints.append(ask.url))
            page.goto(f"{server.url}/{query}")
            return page

        yield open_page
    assert complaints == []
