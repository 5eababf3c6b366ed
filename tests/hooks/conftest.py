import os

import pytest

from runvitals.messages.usage import load_prices
from runvitals.streams.importing.hooks import prices
from tests.hooks.hooked import Hooked
from tests.support.processes import PATIENCE_S


@pytest.fixture
def hooked(tmp_path, monkeypatch):
    for name in os.environ:
        if name.startswith("RUNVITALS_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    load_prices()  # Or each test's look-up would load them again.
    monkeypatch.setattr(prices, "FIRST_LOOK_UP_S", PATIENCE_S)
    return lambda *arguments: Hooked(tmp_path / "runvitals/hooks", arguments)
