"""Token counts, under the names that each provider and framework gives them."""

from typing import Any, NamedTuple

import msgspec

from runvitals.events import Count, Dollars
from runvitals.wire import InvalidEvent

_MOST_TOKENS = 2**53

# In lower case, without underscores.
_NAMES = {
    "input": "inputtokens prompttokens prompttokencount requesttokens input",
    "output": "outputtokens completiontokens candidatestokencount responsetokens output",
    "total": "totaltokens totaltokencount total",
    "cached": "cachedtokens cachedinputtokens cachereadtokens cacheread cachedcontenttokencount cached",
    "written": "cachewritetokens cachecreation",
    # Anthropic, Bedrock and Google leave these out of their input and output.
    "more cached": "cachereadinputtokens",
    "more written": "cachecreationinputtokens cachewriteinputtokens",
    "more input": "tooluseprompttokencount tool",
    "more output": "thoughtstokencount thoughts",
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_INPUT_DETAILS = ("prompttokensdetails", "inputtokensdetails", "inputtokendetails")


class Usage(NamedTuple):
    """Input includes what was read from or written to a cache, and output includes reasoning."""

    input: int
    cached: int
    written: int
    output: int | None
    """None if only a total is known, which is then the input and has no price."""
    cost_usd: float | None


def read_usage(fields: object, path: str) -> Usage | None:
    if not isinstance(fields, dict):
        return None
    counts = _counts(fields, path)
    count = dict.fromkeys(_NAMES, 0) | counts
    cost = _number(fields, "cost_usd" if "cost_usd" in fields else "cost", Dollars, path)
    if not counts and cost is None:
        return None
    if counts.keys() == {"total"}:
        return Usage(count["total"], 0, 0, None, cost)
    inputs, output = count["input"] + count["more input"], count["output"] + count["more output"]
    # Where the total leaves no room for the cache's counts, the input already holds them.
    if count["total"] != inputs + output and "cached" not in counts:
        inputs += count["more cached"] + count["more written"]
    return Usage(
        min(inputs, _MOST_TOKENS),
        count["cached"] or count["more cached"],
        count["written"] or count["more written"],
        min(max(output, count["total"] - inputs), _MOST_TOKENS),  # some count reasoning only in the total
        cost,
    )


def _counts(fields: dict[str, object], path: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for key, value in fields.items():
        name = key.replace("_", "").lower()
        if name in _INPUT_DETAILS and isinstance(value, dict):
            details = _counts(value, f"{path}.{key}")
            counts |= {meaning: details[meaning] for meaning in ("cached", "written") if meaning in details}
        elif name in _MEANINGS and (count := _number(fields, key, Count, path)) is not None:
            counts[_MEANINGS[name]] = count
    return counts


def _number(fields: dict[str, object], key: str, kind: Any, path: str) -> Any:
    """It may be written as text. A breakdown under the same name is passed over."""
    if (value := fields.get(key)) is None or isinstance(value, dict | list):
        return None
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise InvalidEvent("expected a count or an amount", f"{path}.{key}".lstrip(".")) from None
