"""What a call does to the world, as far as its words show: its access, its sleep, and any doubt."""

import json
from collections.abc import Mapping
from typing import Any

from runvitals.digests.noise import COMMAND_FIELDS, plain_name
from runvitals.digests.output import Pattern, strings_in
from runvitals.events import Access

SHORTEST_SLEEP_S = 2
_LONGEST_SLEEP_S = 1e6
_LONGEST_COMMAND = 2000
"""Characters of arguments. What is longer writes a script, and does not run it."""

_IDEMPOTENCY_KEY = Pattern(r'dempotency[-_]?(?:[Kk]ey|[Tt]oken)":(?!null|"")')
_SLEEP = Pattern(
    r"(?:(?:^|[;&|(\n]|\b(?:do|then) ) {0,8}sleep |\b(?:time|asyncio)\.sleep\("
    r"|\bStart-Sleep (?:-S(?:econds)? )?)"
    r"(\d{1,6}(?:\.\d{1,6})?)([smh]?)(?![\w.]| ?&(?!&))"  # not one in the background
)
_SLEEPER = Pattern(r"(?:(?<![A-Za-z])(?:sleep|wait|pause|delay)|Sleep|Wait|Pause|Delay)(?![a-z])")
_LENGTH_OF_SLEEP = Pattern(r"(?:duration|time|delay|wait|sleep)?(|s|secs?|seconds|ms|milliseconds|minutes)")
_SECONDS_IN = {"m": 60, "minutes": 60, "h": 3600, "ms": 0.001, "milliseconds": 0.001}

_UNANSWERED = Pattern(
    r"timed? ?-?out|deadline ?_?exceeded|bad ?gateway|(?:^|http|status|code|error)\W{0,4}50[24]\b"
    r"|connection ?(?:was )?(?:reset|closed|aborted|lost|error)|lost connection|econnreset|broken ?pipe|epipe"
    r"|socket hang up|disconnected|fetch failed|(?:read|protocol|cancell?ed|abort)error|keyboardinterrupt"
    r"|(?:request|call|operation|execution) (?:was )?(?:cancell?ed|aborted|interrupted)"
    r"|超时|タイムアウト|시간 초과|zeitüberschreitung|tiempo de espera|tempo limite|délai d|время ожидания"
)
# A rejection is an answer, and a request that found no connection was never sent.
_ANSWERED = Pattern(
    r"refused|connect(?:error|timeout)|getaddrinfo|name resolution|enotfound|validation|invalid|must be"
    r"|too many requests|rate ?limit|denied|rejected|not allow"
)


def access_of(annotations: object) -> Access | None:
    """From an MCP tool's annotations, as a mapping or an object. An absent hint says nothing."""
    fields = annotations if isinstance(annotations, Mapping) else getattr(annotations, "__dict__", {})
    hints = {plain_name(str(name)): value for name, value in fields.items()}
    read_only, idempotent = hints.get("readonlyhint"), hints.get("idempotenthint")
    if read_only is True:
        return "read"
    if idempotent is True:
        return "write"
    return "add" if read_only is False and idempotent is False else None


def access_given(declared: Access | None, arguments: str) -> Access | None:
    """Under an idempotency key a repeat is harmless, whatever the tool's name says."""
    is_keyed = declared in (None, "add") and "dempotency" in arguments and _IDEMPOTENCY_KEY.search(arguments)
    return "write" if is_keyed else declared


def slept_s(tool: str, arguments: str) -> float | None:
    """How long the call sleeps on purpose. `arguments` is canonical JSON."""
    is_sleeper = '"action":"wait"' in arguments or _SLEEPER.search(tool)
    if len(arguments) > _LONGEST_COMMAND or not (is_sleeper or "leep" in arguments):
        return None
    value: Any = json.loads(arguments)
    fields = value if isinstance(value, dict) else {"command": value}
    commands = strings_in([member for name, member in fields.items() if name in COMMAND_FIELDS])
    sleeps = [sleep for command in commands for sleep in _SLEEP.on(command).findall(command)]
    for name, length in fields.items() if is_sleeper else ():
        if type(length) in (int, float) and (unit := _LENGTH_OF_SLEEP.on(name).fullmatch(plain_name(name))):
            sleeps.append((str(length), unit[1]))
    seconds: float = sum(float(length) * _SECONDS_IN.get(unit, 1) for length, unit in sleeps)
    return min(seconds, _LONGEST_SLEEP_S) if seconds >= SHORTEST_SLEEP_S else None


def is_unanswered(failure: str) -> bool:
    """Whether the caller cannot know if the call happened. `failure` is in lower case."""
    return bool(_UNANSWERED.search(failure)) and not _ANSWERED.search(failure)
