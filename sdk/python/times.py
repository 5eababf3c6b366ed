"""Times are epoch seconds inside the program, and RFC 3339 or epoch seconds outside it."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

LATEST_TIME = 200_000_000_000.0
"""Far enough from year 9999 that any timer still has a date, and below any time in milliseconds."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(text: str) -> float:
    """Read an RFC 3339 time, or epoch seconds written as text. A time with no zone is refused."""
    text = text.strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError("expected an RFC 3339 time such as 2026-01-01T12:00:00Z, or epoch seconds") from None
    if moment.tzinfo is None:
        raise ValueError("the time has no zone; add Z or an offset such as +01:00")
    return moment.timestamp()


def format_time(seconds: float) -> str:
    """RFC 3339 in UTC, with a fraction only where there is one."""
    whole, microseconds = divmod(round(seconds * 1_000_000), 1_000_000)
    if not microseconds:
        return f"{_format_second(whole)}Z"
    return f"{_format_second(whole)}.{str(microseconds).zfill(6).rstrip('0')}Z"


@lru_cache(maxsize=1024)
def _format_second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")


def format_duration(seconds: float) -> str:
    """A length of time as a person would say it: `45 s`, `2 min 5 s`, `7 d`."""
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    return _format_whole_duration(round(seconds))


@lru_cache(maxsize=4096)
def _format_whole_duration(left: int) -> str:
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()
