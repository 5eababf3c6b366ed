"""Counts, money and lists of names, as every verdict, notice and report spells them."""

from collections.abc import Sequence

_MOST_LISTED = 5


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    """To the cent or, under ten cents, to two digits: one model call often costs less than a cent."""
    if amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${float(f'{amount:.2g}'):.12f}".rstrip("0").rstrip(".")


def tokens_and_dollars(tokens: int | None, usd: float | None) -> str:
    """Those that are known."""
    known = [] if tokens is None else [counted(tokens, "token")]
    return " and ".join(known if usd is None else [*known, dollars(usd)])


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
