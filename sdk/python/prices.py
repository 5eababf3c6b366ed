"""What a model call cost, by the prices that come with `genai-prices`. Nothing is fetched."""

from datetime import UTC, datetime
from functools import cache
from types import ModuleType


def price_usd(
    model: str | None,
    *,
    input_tokens: int | None = None,
    cached_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    output_tokens: int | None = None,
    provider: str | None = None,
    at: float | None = None,
) -> float | None:
    """Of one request, since prices have tiers. Input includes what was read from or written to a cache.

    None without the `prices` extra, for an unknown model, and for counts that make no sense.
    """
    if not model or not (input_tokens or output_tokens) or (prices := _library()) is None:
        return None
    # A framework's name for a provider may be one that the library lacks, while it knows the model.
    for provider_id in dict.fromkeys((provider, None)):
        try:
            usage = prices.Usage(
                input_tokens=input_tokens or 0,
                cache_read_tokens=cached_tokens or 0,
                cache_write_tokens=cache_write_tokens or 0,
                output_tokens=output_tokens or 0,
            )
            when = datetime.fromtimestamp(at, UTC) if at else None
            price = prices.calc_price(usage, model, provider_id=provider_id, genai_request_timestamp=when)
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
            continue
        return float(price.total_price)
    return None


@cache
def _library() -> ModuleType | None:
    try:
        import genai_prices  # It takes a quarter of a second, which only those who need a price should pay.
    except ImportError:
        return None
    return genai_prices
