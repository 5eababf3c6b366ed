import pytest

pytest_plugins = ["tests.support.broker_fixtures"]


def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
