"""What changes from call to call without meaning anything."""

import re
import time
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

_TRACKING = "requestid xrequestid reqid traceid spanid traceparent tracestate correlationid nonce"
_CLOCK = "timestamp now currenttime requesttime requestedat sentat"
_STAMPS = "servertime createdat updatedat checkedat fetchedat generatedat"
_TIMING = "duration elapsed elapsedtime latency took timetaken walltime executiontime responsetime"
_UNIT_NAMES = "s ms us ns sec secs seconds millis milliseconds minutes inms inseconds"
_UNITS = ("", *_UNIT_NAMES.split())
_TIMEOUTS = (
    "timeout requesttimeout commandtimeout executiontimeout connecttimeout readtimeout waittimeout"
    " navigationtimeout yieldtime"
)

COMMAND_FIELDS = frozenset(["command", "cmd", "code", "script"])
CAPTIONS = frozenset(["label", "description"])
"""Noise only beside a command. Elsewhere, as in a new ticket, they are the work."""
ARGUMENT_NOISE = frozenset(f"{_TRACKING} {_CLOCK} seed randomseed".split()) | {
    name + unit for name in _TIMEOUTS.split() for unit in _UNITS
}
RESULT_NOISE = frozenset(f"{_TRACKING} {_CLOCK} ts {_STAMPS}".split()) | {
    name + unit for name in _TIMING.split() for unit in _UNITS
}
DATES = frozenset(f"{_CLOCK} ts {_STAMPS}".split())
"""Noise only near the call's own clock."""

_DAY_S = 86_400
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d)?", re.ASCII)
_PATH = r"""[^ \t\r\n"]{0,200}[/\\][^ \t\r\n"]{1,200}"""
_ID = r"""[ _-]?[Ii][Dd][\\"':= ]{1,6}[\w-]{1,128}"""
_HEX = r"[ :=]{1,2}[0-9a-f]{8}[0-9a-f-]{0,56}\b"
# A number with a unit is left to _TIMES.
_BARE_NUMBER = r"(?:_m?s)?'?[:=] ?\d{1,19}(?:\.\d{1,19})?(?=[,;)}\]\r\n]|$| \w{1,32}=)"
_NAMED_ID = f"(?:{_ID}|{_HEX})"
# Each pattern stands under a piece of text that all its matches have. Looking for that is far quicker.
_IN_ANY_TEXT = {
    "eq": rf"[Rr]eq(?:uest)?{_NAMED_ID}|req[_-](?=[A-Za-z]{{0,32}}\d)[A-Za-z0-9]{{4,64}}\b",
    "race": f"[Tt]race{_NAMED_ID}",
    "pan": f"[Ss]pan{_ID}",
    "orrelation": f"[Cc]orrelation{_ID}",
    "hunk": f"[Cc]hunk{_ID}",
    "Q": f"REQUEST{_ID}",
    "TRACE": f"TRACE{_ID}",
    "at 0x": r"at 0x[0-9a-fA-F]{6,16}\b",
    "ull output": f"ull output[a-z ,]{{0,32}}[: ] ?{_PATH}",  # where a harness saved it
    "tool-results": f"tool-results{_PATH}",
}
# The rest need a colon or an equals sign, which plain prose often lacks.
_LABELLED = _IN_ANY_TEXT | {
    "imestamp": f"[Tt]imestamp{_BARE_NUMBER}",
    "lapsed": f"[Ee]lapsed{_BARE_NUMBER}",
    "uration": f"[Dd]uration{_BARE_NUMBER}",
    "atency": f"[Ll]atency{_BARE_NUMBER}",
    "ook": f"[Tt]ook{_BARE_NUMBER}",
    "sh: line ": r"sh: line \d{1,9}",  # a shell that stays open counts on
    "PGID: ": r"Process Group PGID: \d{1,9}",
}
# It opens with the digit, and looks back for the word's start, as that is several times faster than `\b`.
_TIMES = re.compile(
    r"[0-9](?<!\w\d)(?:"
    r"\d{3}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\d?:\d\d:\d\d(?:[.,]\d{1,9})?\b"
    r"|\d{0,8}(?:[hm] ?\d{1,2}){0,2}(?:\.\d{1,9})? ?(?:[mun]?s|secs?|(?:milli)?seconds?)\b"
    r")",
    re.ASCII,
)
# Most text has no time in it, and a search that opens with one fixed byte shows that sooner.
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PART_OF_A_TIME = re.compile(rb"0(?::00| ?(?:[mun]|milli)?s)")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}m")
_SHELL_TIMEOUT = re.compile(r"(?:^|(?<=[;&] ))timeout \d{1,9}[smh]? ", re.ASCII)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Request-ID`, `request_id` and `requestId` are one name."""
    return name.replace("_", "").replace("-", "").lower()


class Today(NamedTuple):
    """Within a day of a call's clock. A date outside it was not read from a clock just now, and is data."""

    at: float
    first: str
    last: str

    def lacks(self, value: object) -> bool:
        """Whether it is a date on another day: in ISO 8601, whose zone is ignored, or in epoch s or ms."""
        if type(value) is int or type(value) is float:
            seconds = value / 1000 if 1e12 <= value < 1e13 else value
            return 1e9 <= seconds < 1e10 and abs(seconds - self.at) > _DAY_S
        text = value.isoformat() if isinstance(value, date) else value
        if not (isinstance(text, str) and (found := _DATE.match(text))):
            return False
        moment = found[0].replace(" ", "T")
        return not self.first[: len(moment)] <= moment <= self.last


@lru_cache(maxsize=16)
def _today(minute: int) -> Today:
    at = minute * 60
    return Today(at, *(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(at + s)) for s in (-_DAY_S, _DAY_S)))


def today_at(at: float | None) -> Today | None:
    """None for a call with no clock."""
    return _today(int(at // 60)) if at and 1e9 <= at < 1e10 else None


def without_noise(
    names: frozenset[str], dates: frozenset[str], today: Today | None, fields: dict[str, Any]
) -> dict[str, Any]:
    """An object or array under such a name is data, like the filter `timestamp: {after: ...}`."""
    if names.isdisjoint(map(plain_name, fields)):
        return fields
    return {
        name: value
        for name, value in fields.items()
        if (plain := plain_name(name)) not in names
        or isinstance(value, dict | list)
        or (today and plain in dates and today.lacks(value))
    }


def only_the_work(
    names: frozenset[str],
    beside_command: frozenset[str],
    dates: frozenset[str],
    today: Today | None,
    fields: dict[str, Any],
) -> dict[str, Any]:
    """An object among the arguments, less what may creep from call to call while the work stays the same."""
    if COMMAND_FIELDS.isdisjoint(fields):
        return without_noise(names, dates, today, fields)
    return {
        name: _SHELL_TIMEOUT.sub("", value) if name in COMMAND_FIELDS and isinstance(value, str) else value
        for name, value in without_noise(beside_command, dates, today, fields).items()
    }


def scrub(text: str, today: Today | None) -> str:
    """Each timestamp, duration, tracking id and address becomes `#`. Counts stay."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    pieces = _LABELLED if ":" in text or "=" in text else _IN_ANY_TEXT
    if present := tuple(filter(text.__contains__, pieces)):
        text = _labelled(present).sub("#", text)
    shape = text.encode(errors="replace").translate(_DIGITS_AS_ZERO)
    if not _PART_OF_A_TIME.search(shape):
        return text
    return _TIMES.sub(lambda found: found[0] if today and today.lacks(found[0]) else "#", text)


@lru_cache(maxsize=256)
def _labelled(pieces: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(_LABELLED[piece] for piece in pieces), re.ASCII)
