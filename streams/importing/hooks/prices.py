"""Prices for hooks. Loading the list takes half a second, so each model's rates are kept in a small file."""

import os
import sys
import time
from contextlib import suppress

import msgspec

from runvitals.messages.usage import Rates, rates_for
from runvitals.streams.importing.hooks.storage import file_name, folder_for, in_background

FIRST_LOOK_UP_S = 1.0
"""How long a hook waits for a model that is new to it. After that, it leaves the answer to a later hook."""
_GIVE_UP_AFTER_S = 60
_FRESH_FOR_S = 3600


def rates_of(model: str, tier: str | None) -> Rates | None:
    """None while they are being looked up."""
    path = os.path.join(folder_for("prices-1"), file_name(f"{model} {tier}"))
    if not os.path.exists(path):
        with open(path, "ab"):  # Later hooks find it, and so do not wait.
            in_background(lambda: _look_up(path, model, tier), FIRST_LOOK_UP_S)
    elif os.path.getmtime(path) < time.time() - _FRESH_FOR_S:
        os.utime(path)
        in_background(lambda: _look_up(path, model, tier))
    with suppress(msgspec.DecodeError), open(path, "rb") as file:
        return msgspec.json.decode(file.read(), type=Rates)
    return [] if os.path.getmtime(path) < time.time() - _GIVE_UP_AFTER_S else None


def _look_up(path: str, model: str, tier: str | None) -> None:
    if sys.modules.get("typing_extensions", True) is None:
        del sys.modules["typing_extensions"]  # A hook does without it, but the price list cannot.
    with open(new := f"{path}.{os.getpid()}", "wb") as file:
        file.write(msgspec.json.encode(rates_for(model, None, tier)))
    os.replace(new, path)
