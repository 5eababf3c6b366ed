import pytest

pytest_plugins = ["tests.support.broker_fixtures"]

OTHER_PROGRAMS = {"broker", "browser", "embedded", "repository", "server"}


def pytest_collection_modifyitems(items):
    for item in items:
        if OTHER_PROGRAMS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
