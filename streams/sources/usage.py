"""Token counts, under the names that each provider and framework gives them."""

from typing import NamedTuple

_MOST_TOKENS = 2**53
_MOST_DOLLARS = 1e12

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


def read_usage(fields: object) -> Usage | None:
    if not isinstance(fields, dict):
        return None
    counts = _counts(fields)
    count = dict.fromkeys(_NAMES, 0) | counts
    cost = fields.get("cost_usd", fields.get("cost"))
    cost = float(cost) if type(cost) in (int, float) and 0 <= cost <= _MOST_DOLLARS else None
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


def _counts(fields: dict[str, object]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for key, value in fields.items():
        name = key.replace("_", "").lower()
        if name in _INPUT_DETAILS and isinstance(value, dict):
            counts |= {
                meaning: n for meaning, n in _counts(value).items() if meaning in ("cached", "written")
            }
        elif name in _MEANINGS and isinstance(value, int | float) and 0 <= value <= _MOST_TOKENS:
            counts[_MEANINGS[name]] = int(value)
    return counts
