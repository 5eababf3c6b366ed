import json

import pytest

from tests.support.needs import program
from tests.support.node import PACKAGE, node, run

pytestmark = pytest.mark.slow


def test_the_packages_own_tests_pass():
    node()
    report = run(program("npm"), "test")
    assert " fail 0\n" in report
    assert " pass 0\n" not in report


def test_the_lock_file_records_no_download_address():
    packages = json.loads((PACKAGE / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
