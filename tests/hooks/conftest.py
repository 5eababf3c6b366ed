import os

import pytest

from tests.hooks.hooked import Hooked


@pytest.fixture
def hooked(tmp_path, monkeypatch):
    for name in os.environ:
        if name.startswith("RUNVITALS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return lambda *arguments: Hooked(tmp_path / "runvitals/hooks", arguments)
