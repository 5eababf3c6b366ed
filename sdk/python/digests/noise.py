"""What changes from call to call without meaning anything."""

import re
import time
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from runvitals.digests.output import Pattern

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
_EPOCH = re.compile(r"\d{10,13}(?:\.\d{1,9})?", re.ASCII)
_PATH = r"""[^ \t\r\n"]{0,200}[/\\][^ \t\r\n"]{1,200}"""
_SAVED_BY_A_HARNESS = (
    "(?:(?<=(?:[Ff]ull|arge|lete) outp)ut[a-z ,]{0,32}"
    "|(?<=[Oo]utp)ut (?:too l(?:ong|arge)[;,.] [Ss]|(?:has been|was) s)aved to)"
)
_ID = r"""[ _-]?[Ii][Dd][\\"':= ]{1,6}[\w-]{1,128}"""
_HEX = r"[ :=]{1,2}[0-9a-f]{8}[0-9a-f-]{0,56}\b"
# A number with a unit is left to _TIMES.
_BARE_NUMBER = r"(?:_m?s)?'?[:=] ?\d{1,19}(?:\.\d{1,19})?(?=[,;)}\]\r\n]|$| \w{1,32}=)"
_TOKEN = r"(?=[A-Za-z]{0,32}\d)[A-Za-z0-9]{4,64}\b"
_NAMED_ID = f"(?:{_ID}|{_HEX})"
# A search is several times quicker if it opens with one fixed, rare character. So each pattern opens at such
# a letter of its labels, looks back for the rest, and is tried only on text that has that letter.
_LABELLED = {
    "q": Pattern(rf"q(?<=[Rr]eq)(?:(?:uest)?{_NAMED_ID}|(?<=req)[_-]{_TOKEN})"),
    "Q": Pattern(f"Q(?<=REQ)UEST{_ID}"),
    "c": Pattern(f"ce(?<=[Tt]race){_NAMED_ID}"),
    "C": Pattern(f"CE(?<=TRACE){_ID}"),
    "k": Pattern(f"k(?:(?<=[Cc]hunk){_ID}|(?<=[Tt]ook){_BARE_NUMBER})"),
    "p": Pattern(
        f"p(?=[asu_':=])(?:(?<=[Ss]p)an{_ID}|(?<=[Tt]imestamp){_BARE_NUMBER}|(?<=[Ee]lap)sed{_BARE_NUMBER}"
        f"|{_SAVED_BY_A_HARNESS}[: ] ?{_PATH})"
    ),
    "o": Pattern(f"on(?:(?<=[Cc]orrelation){_ID}|(?<=[Dd]uration){_BARE_NUMBER})"),
    "y": Pattern(f"y(?<=[Ll]atency){_BARE_NUMBER}"),
    "-": Pattern(f"-results(?<=tool-results){_PATH}"),
    "x": Pattern(r"x(?<=at 0x)[0-9a-fA-F]{6,16}\b"),
    "h": Pattern(r"h: line (?<=sh: line )\d{1,9}"),  # a shell that stays open counts on
    "G": Pattern(r"Process Group PGID: \d{1,9}"),
}
_TIMESTAMP = Pattern(r"-(?<=\d{4}-)\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?")
_TIMES = Pattern(
    r"\b(?<!-\d\d )\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?\b"  # but not that of a date which stays
    r"|\b\d{1,9}(?:[hm] ?\d{1,2}){0,2}(?:\.\d{1,9})? ?(?:[mun]?s|secs?|(?:milli)?seconds?)\b"
)
_LONGEST_TIME = 48
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PARTS_OF_TIMES = (
    re.compile(rb":00:00(?<!-00[T ]00:00:00)"),
    re.compile(rb"s(?<=[0 muni]s)(?:(?<=0s)|(?<=0[ mun]s)|(?<=0 [mun]s)|(?<=millis))"),
)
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
    days: tuple[str, ...]
    """Such as `-01-31`."""

    def lacks(self, value: object) -> bool:
        """Whether it is a date on another day: in ISO 8601, whose zone is ignored, or in epoch s or ms."""
        if type(value) is str and _EPOCH.fullmatch(value):
            value = float(value)
        if type(value) is int or type(value) is float:
            seconds = value / 1000 if 1e12 <= value < 1e13 else value
            return 1e9 <= seconds < 1e10 and abs(seconds - self.at) > _DAY_S
        text = value.isoformat() if isinstance(value, date) else value
        if not (isinstance(text, str) and (found := _DATE.match(text))):
            return False
        moment = found[0].replace(" ", "T")
        return not self.first[: len(moment)] <= moment <= self.last

    def scrubbed(self, found: re.Match[str]) -> str:
        """Of a `_TIMESTAMP`, which begins after the year."""
        start = found.start()
        moment = found.string[start - 4 : start + 12].replace(" ", "T")
        return "#" if self.first <= moment <= self.last else found[0]


@lru_cache(maxsize=16)
def _today(minute: int) -> Today:
    at = minute * 60
    moments = [time.strftime("%Y-%m-%dT%H:%M", time.gmtime(at + s)) for s in (-_DAY_S, 0, _DAY_S)]
    return Today(at, moments[0], moments[-1], tuple(moment[4:10] for moment in moments))


def today_at(at: float | None) -> Today | None:
    """None for a call with no clock."""
    return _today(int(at // 60)) if at and 1e9 <= at < 1e10 else None


def without_noise(
    names: frozenset[str], dates: frozenset[str], today: Today | None, fields: dict[str, Any]
) -> dict[str, Any]:
    """An object or array under such a name is data, like the filter `timestamp: {after: ...}`."""
    kept = fields
    for name in _among(names, tuple(fields)):
        value = fields[name]
        is_a_date = today and plain_name(name) in dates and today.lacks(value)
        if not (is_a_date or isinstance(value, (dict, list))):
            kept = fields.copy() if kept is fields else kept
            del kept[name]
    return kept


@lru_cache(maxsize=32)
def _among(names: frozenset[str], fields: tuple[str, ...]) -> list[str]:
    """The rows of a table all have the same fields."""
    return [name for name in fields if plain_name(name) in names]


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
    for letter, labelled in _LABELLED.items():
        if letter in text:
            text = labelled.sub("#", text)
    if ":" in text and (today is None or any(map(text.__contains__, today.days))):
        text = _TIMESTAMP.sub(today.scrubbed if today else "#", text)
    return _without_times(text)


def _without_times(text: str) -> str:
    """`_TIMES.sub`, tried only where the text's shape shows a part of a time."""
    shape = text.encode("ascii", "replace").translate(_DIGITS_AS_ZERO)
    places = b"0" in shape and [part.start() for parts in _PARTS_OF_TIMES for part in parts.finditer(shape)]
    if not places:
        return text
    search, kept, done = _TIMES.on(text).search, [], 0
    for at in sorted(places):
        earliest = done if at - done < _LONGEST_TIME else at - _LONGEST_TIME
        start = earliest + len(shape[earliest:at].rstrip(b"0. hmunil"))
        if (found := search(text, start, at + _LONGEST_TIME)) and found.start() <= at:
            kept.append(text[done : found.start()])
            done = found.end()
    return "#".join([*kept, text[done:]])
