"""What one call of a model used, under the names that each provider gives it, and what that cost."""

import os
import re
import time
from _thread import RLock  # `threading` would add to the start of every hook.
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import mul
from types import ModuleType
from typing import Any, NamedTuple

import msgspec

from runvitals.errors import InvalidEvent
from runvitals.events import Count, Dollars

_MOST_TOKENS = 2**53

# In lower case, without underscores. LangChain puts the name of a service tier in front of some.
_NAMES = {
    "input": "inputtokens prompttokens prompttokencount requesttokens input",
    "output": "outputtokens completiontokens candidatestokencount responsetokens output",
    "total": "totaltokens totaltokencount total",
    "cached": "cachedtokens cachedinputtokens cachereadtokens cacheread cachedcontenttokencount cached "
    "prioritycacheread flexcacheread",
    "written": "cachewritetokens cachecreation prioritycachecreation flexcachecreation",
    "written 5m": "ephemeral5minputtokens",
    "written 1h": "ephemeral1hinputtokens cachewrite1htokens",
    # Anthropic, Bedrock and Google leave these out of their input and output.
    "more cached": "cachereadinputtokens",
    "more written": "cachecreationinputtokens cachewriteinputtokens",
    "more input": "tooluseprompttokencount tool",
    "more output": "thoughtstokencount thoughts",
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_INPUT_DETAILS = ("prompttokensdetails", "inputtokensdetails", "inputtokendetails", "cachecreation")
_OF_A_CACHE = ("cached", "written", "written 5m", "written 1h")

_TIERS = ("priority", "flex", "batch", "fast", "ultrafast")
_LOCAL_PROVIDER = re.compile(r"ollama|lm[-_ ]?studio|llama[-_.]?cpp")
# Such as `deepseek-r1:8b`, which the price list would take for DeepSeek's own service.
_LOCAL_MODEL = re.compile(r"ollama(_chat)?[/:].*|[^:]+:(latest|e?[\d.x]+[bm])(-.*)?")
_BEDROCK_MODEL = re.compile(r"(?:[a-z-]+\.){1,2}[a-z][\w-]+(?::\d+)?")

Rates = list[tuple[int, list[float]]]
"""From each size of input on, the dollars for a request, and for a token that is fresh, read from a cache,
written to one, written for an hour, or output. Empty for a model with no price."""
_RATES: dict[str, Rates] = {}


class Usage(NamedTuple):
    """Input includes what was read from or written to a cache, and output includes reasoning."""

    input: int | None = None
    cached: int | None = None
    written: int | None = None
    output: int | None = None
    """None if only a total is known, which is then the input and has no price."""
    cost_usd: float | None = None
    written_1h: int | None = None
    """The part of `written` that is kept for an hour, which costs more."""
    tier: str | None = None
    """The service tier, in the provider's word."""


def read_usage(fields: object, path: str = "", response: object = None) -> Usage | None:
    """`response` holds the fields round the usage, where some providers name the service tier."""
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
    if counts.get("total") != inputs + output and "cached" not in counts:
        inputs += count["more cached"] + count["more written"]
    return Usage(
        min(inputs, _MOST_TOKENS),
        count["cached"] or count["more cached"],
        count["written"] or count["more written"] or count["written 5m"] + count["written 1h"],
        min(max(output, count["total"] - inputs), _MOST_TOKENS),  # some count reasoning only in the total
        cost,
        count["written 1h"],
        _tier(fields) or _tier(response),
    )


def _counts(fields: dict[str, object], path: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for key, value in fields.items():
        name = key.replace("_", "").lower()
        if name in _INPUT_DETAILS and isinstance(value, dict):
            details = _counts(value, f"{path}.{key}")
            counts |= {meaning: details[meaning] for meaning in _OF_A_CACHE if meaning in details}
        elif name in _MEANINGS and (count := _number(fields, key, Count, path)) is not None:
            counts[_MEANINGS[name]] = count
    return counts


def _number(fields: dict[str, object], key: str, kind: Any, path: str) -> Any:
    """It may be written as text. A breakdown under the same name is passed over."""
    if (value := fields.get(key)) is None or isinstance(value, dict | list):
        return None
    if kind is Count and type(value) is int and 0 <= value <= _MOST_TOKENS:  # as nearly all are
        return value
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise InvalidEvent("expected a count or an amount", f"{path}.{key}".lstrip(".")) from None


def _tier(fields: object) -> str | None:
    if not isinstance(fields, dict):
        return None
    tier = "fast" if fields.get("speed") == "fast" else fields.get("service_tier", fields.get("serviceTier"))
    return tier if isinstance(tier, str) else None


def cost_of(
    usage: Usage, model: str | None, provider: str | None = None, at: float | None = None
) -> float | None:
    """In dollars: the usage's own figure, else by the prices that come with `genai-prices`, offline.

    Of one request, since prices have steps. None for an unknown model, and for counts that make no sense.
    """
    if usage.cost_usd is not None:
        return usage.cost_usd
    if not model or usage.output is None or not (usage.input or usage.output):
        return None
    return cost_by(rates_for(model, provider, usage.tier, at), usage, usage)


def cost_by(rates: Rates, request: Usage, part: Usage) -> float | None:
    """Of that part of the request."""
    steps = [dollars for size, dollars in rates if size <= (request.input or 0)]
    cached, hourly = part.cached or 0, part.written_1h or 0
    written = part.written or hourly
    counts = (
        part is request,
        (part.input or 0) - cached - written,
        cached,
        written - hourly,
        hourly,
        part.output or 0,
    )
    if not steps or part.output is None or min(counts) < 0:
        return None
    return round(sum(map(mul, counts, steps[-1])), 12)


def rates_for(model: str, provider: str | None, tier: str | None, at: float | None = None) -> Rates:
    """The list is slow to price a call, so it is asked only once for each half hour of a model."""
    tier = str(tier).lower()
    # The list dates a tier's prices from when it took them in, so an older call would get the standard ones.
    return _rates_at(model, provider, tier, (at if at and tier not in _TIERS else time.time()) // 1800 * 1800)


@lru_cache(maxsize=1024)
def _rates_at(model: str, provider: str | None, tier: str, at: float) -> Rates:
    if _LOCAL_PROVIDER.match(str(provider).lower()) or _LOCAL_MODEL.fullmatch(model.lower()):
        return (
            [] if model.endswith("cloud") else [(0, [0.0] * 6)]
        )  # Ollama's hosted models have no list price.
    prices = load_prices()
    # A framework's name for a provider may be one that the library lacks, while it knows the model.
    for provider_id in dict.fromkeys((provider, "aws" if _BEDROCK_MODEL.fullmatch(model) else None, None)):
        with suppress(LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
            listed = prices.calc_price(
                prices.Usage(input_tokens=1),
                model,
                provider_id=provider_id,
                genai_request_timestamp=datetime.fromtimestamp(at, UTC),
                price_context=dict.fromkeys(("service_tier", "speed", "processing"), tier),
            ).model_price
            if repr(listed) not in _RATES:
                _RATES[repr(listed)] = _rates_in(listed)
            return _RATES[repr(listed)]
    return []


def _rates_in(listed: Any) -> Rates:
    """From what the list charges for one kind of token at a time, at each size where a price changes."""

    def charge(size: int, *kinds: str) -> Any:
        counts = dict.fromkeys(("input_tokens", *kinds), size)
        return listed.calc_price(load_prices().Usage(**counts))["total_price"]

    def dollars(size: int) -> list[float]:
        fee, written = charge(0), "cache_write_tokens"
        kinds: list[list[str]] = [[], ["cache_read_tokens"], [written], [written, "cache_write_1h_tokens"]]
        totals = [
            *(charge(size, *kind) - fee for kind in kinds),
            charge(size, "output_tokens") - charge(size),
        ]
        return [float(fee), *(float(total / size) for total in totals)]

    starts = {tier.start + 1 for price in vars(listed).values() for tier in getattr(price, "tiers", ())}
    return [(0, dollars(1)), *((size, dollars(size)) for size in sorted(starts))]


_loading = RLock()


@cache
def load_prices() -> ModuleType:
    """It takes half a second, which only those who need a price should pay, and never an agent's thread."""
    with _loading:
        import genai_prices

        genai_prices.calc_price(genai_prices.Usage(input_tokens=1), "gpt-4o")  # This loads the list.
    return genai_prices


# A child forked during an import would wait for that module's lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )
