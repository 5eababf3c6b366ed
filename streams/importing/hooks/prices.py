"""Prices for hooks. Loading the list takes half a second, so each model's rates are kept in a small file."""

import os
import sys
import time
from contextlib import suppress
from typing import Any

import msgspec

from runvitals.messages.usage import Usage, cost_of
from runvitals.streams.importing.hooks.storage import file_name, folder_for, in_background

FIRST_LOOK_UP_S = 1.0
"""How long a hook waits for a model that is new to it. After that, it leaves the answer to a later hook."""
_GIVE_UP_AFTER_S = 60
_FRESH_FOR_S = 3600
_KINDS = ("input", "cached", "written", "written_1h", "output")
_LONGEST_INPUT = 1 << 23

Rates = list[tuple[int, list[float]]]
"""From each size of input on, the dollars for a token of each kind. Empty for a model with no price."""


def price_usd(by_size: Rates, request: Usage, part: Usage) -> float | None:
    """What `cost_of` gives for that part of the request."""
    steps = [rates for size, rates in by_size if size <= (request.input or 0)]
    cached, hourly = part.cached or 0, part.written_1h or 0
    written = max(part.written or 0, hourly)
    counts = (part.input or 0) - cached - written, cached, written - hourly, hourly, part.output or 0
    if not steps or request.output is None or min(counts) < 0:
        return None
    return round(sum(count * rate for count, rate in zip(counts, steps[-1], strict=True)), 12)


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

    def rates(size: int) -> list[float]:
        fresh = Usage(size, output=0, tier=tier)
        kinds: list[dict[str, Any]] = [{kind: size} for kind in _KINDS]
        *inputs, with_output = ((cost_of(fresh._replace(**kind), model) or 0) / size for kind in kinds)
        return [*inputs, round(with_output - inputs[0], 14)]

    def steps_between(low: int, high: int) -> Rates:
        if rates(low)[-1] == rates(high)[-1]:
            return []
        middle = (low + high) // 2
        return (
            steps_between(low, middle) + steps_between(middle, high)
            if middle > low
            else [(high, rates(high))]
        )

    is_priced = cost_of(Usage(1, output=1, tier=tier), model) is not None
    with open(new := f"{path}.{os.getpid()}", "wb") as file:
        file.write(
            msgspec.json.encode([(0, rates(1)), *steps_between(1, _LONGEST_INPUT)] if is_priced else [])
        )
    os.replace(new, path)
