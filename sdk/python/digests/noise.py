"""What changes from call to call without meaning anything."""

import re
from functools import lru_cache
from typing import Any

_TRACKING = "requestid xrequestid reqid traceid spanid traceparent tracestate correlationid nonce"
_CLOCK = "timestamp ts now currenttime requesttime requestedat sentat"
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
RESULT_NOISE = frozenset(f"{_TRACKING} {_CLOCK} {_STAMPS}".split()) | {
    name + unit for name in _TIMING.split() for unit in _UNITS
}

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


def without_noise(names: frozenset[str], fields: dict[str, Any]) -> dict[str, Any]:
    """An object or array under such a name is data, like the filter `timestamp: {after: ...}`."""
    if names.isdisjoint(map(plain_name, fields)):
        return fields
    return {
        name: value
        for name, value in fields.items()
        if plain_name(name) not in names or isinstance(value, dict | list)
    }


def only_the_work(
    names: frozenset[str], beside_command: frozenset[str], fields: dict[str, Any]
) -> dict[str, Any]:
    """An object among the arguments, less what may creep from call to call while the work stays the same."""
    if COMMAND_FIELDS.isdisjoint(fields):
        return without_noise(names, fields)
    return {
        name: _SHELL_TIMEOUT.sub("", value) if name in COMMAND_FIELDS and isinstance(value, str) else value
        for name, value in without_noise(beside_command, fields).items()
    }


def scrub(text: str) -> str:
    """Each timestamp, duration, tracking id and address becomes `#`. Counts stay."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    pieces = _LABELLED if ":" in text or "=" in text else _IN_ANY_TEXT
    if present := tuple(filter(text.__contains__, pieces)):
        text = _labelled(present).sub("#", text)
    shape = text.encode(errors="replace").translate(_DIGITS_AS_ZERO)
    return _TIMES.sub("#", text) if _PART_OF_A_TIME.search(shape) else text


@lru_cache(maxsize=256)
def _labelled(pieces: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(_LABELLED[piece] for piece in pieces), re.ASCII)
