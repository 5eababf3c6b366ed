"""What a call does to the world, as far as its words show: its access, its sleep, and any doubt."""

import json
from collections.abc import Mapping
from typing import Any

from runvitals.digests.noise import COMMAND_FIELDS, plain_name
from runvitals.digests.output import SHORT, Pattern, strings_in
from runvitals.events import Access

SHORTEST_SLEEP_S = 2
_LONGEST_SLEEP_S = 1e6
_LONGEST_COMMAND = 2000
"""Characters of arguments. What is longer writes a script, and does not run it."""

_IDEMPOTENCY_KEY = Pattern(r'idempoten(?:t|cy)[-_]?(?:key|token|id)":(?!null|"")')
_COMMANDS = COMMAND_FIELDS | {"commands", "commandline", "input", "keystrokes"}
_MAY_SLEEP = Pattern(r"leep|etTimeout|imeout /t")
_MERE_MENTION = Pattern(r"""\b(?:grep|rg|echo|printf|sed) (?:"[^"]*"|'[^']*'|[^;&|\n])*|(?<![^ \n])#[^\n]*""")
_SLEEP = Pattern(
    r"(?:(sleep -m\w* |settimeout\(\w+, ?|(?<!\.)sleep\((?=\d{4}))"  # in milliseconds
    r"|\bsleep(?:[ \t\n]+(?:-s\w* )?|\()|\btimeout /t )"
    r"(\d{1,6}(?:\.\d{1,6})?)([smh]?)(?![\w.]| ?&(?!&))"  # not one in the background
)
_AMOUNT = Pattern(r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smh]?)")
_SLEEPER = Pattern(r"(?:(?<![A-Za-z])(?:sleep|wait|pause|delay)|SLEEP|Sleep|Wait|Pause|Delay)(?![a-z])")
_UNIT = "(|s|secs?|seconds|ms|milliseconds|minutes)"
_LENGTH_OF_SLEEP = Pattern(f"(?:duration|time|delay|wait|sleep)?{_UNIT}")
_NAMES_ITS_UNIT = Pattern(f"(?:sleep|(?:wait|pause|delay)(?:for)?(?=.)){_UNIT}")
"""Its one argument is a length, whatever that is called. A bare `wait` may take a process's id."""
_SECONDS_IN = {"m": 60, "minutes": 60, "h": 3600, "ms": 0.001, "milliseconds": 0.001}

# Each choice opens with a fixed letter, which makes a search four times as quick. The others stand apart.
_UNANSWERED = Pattern(
    r"timed? ?-?out|deadline ?_?exceeded|bad ?gateway|lost connection|econnreset|broken ?pipe|epipe"
    r"|connection(?: ?error|(?: \w+){0,4} ?(?:reset|closed|aborted|lost|dropped|terminated))|network error"
    r"|no (?:response|reply)|empty reply|did(?: not|n't) (?:respond|answer)|s(?:tream|ide|ocket) closed"
    r"|socket hang up|disconnected|fetch failed|unexpected eof|keyboardinterrupt"
    r"|readerror|protocolerror|cancell?ederror|aborterror"
    r"|超时|タイムアウト|시간 초과|zeitüberschreitung|tiempo de espera|tempo limite|délai d|время ожидания"
)
_GATEWAY = Pattern(r"(?:^|http|status(?: of)?|code|error|returned)\W{0,4}50[24]\b")
_BROKEN_OFF = Pattern(
    r"(?:request|call|operation|execution|context|^error:) (?:was )?(?:cancell?ed|aborted|interrupted)"
)
# A rejection is an answer, and a request that found no connection was never sent.
_ANSWERED = Pattern(
    r"refused|connect(?:error|timeout)|getaddrinfo|name resolution|enotfound|too many requests|rate ?limit"
    r"|validation ?(?:error|fail)|invalid|must be|required|denied|rejected|not allow"
    r"|(?:^|http|status|code|error|\()\W{0,4}4(?!08|43|99)\d\d\b"
)
_BARE_FAILURE = Pattern(
    r"[\w.]*timeout(?:$| after|: [a-z]+ )|http [45]\d\d\b|(?:\w+ )?e(?:connreset|timedout)|socket hang up"
    r"|connection (?:was )?(?:lost|aborted)|(?:the |tool )call (?:was )?cancell?ed"
    r'|\{"status":(?:[45]\d\d|"timeout")\}'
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
    is_keyed = declared != "read" and "dempoten" in (lower := arguments.lower())
    return "write" if is_keyed and _IDEMPOTENCY_KEY.search(lower) else declared


def slept_s(tool: str, arguments: str) -> float | None:
    """How long the call sleeps on purpose. `arguments` is canonical JSON."""
    is_sleeper = '"action":"wait"' in arguments or _SLEEPER.search(tool)
    if len(arguments) > _LONGEST_COMMAND or not (is_sleeper or _MAY_SLEEP.search(arguments)):
        return None
    value: Any = json.loads(arguments)
    fields = value if isinstance(value, dict) else {"command": value}
    commands = strings_in([member for name, member in fields.items() if plain_name(name) in _COMMANDS])
    script = _MERE_MENTION.sub("", "\n".join(commands).lower())
    sleeps = [(length, "ms" if in_ms else unit) for in_ms, length, unit in _SLEEP.on(script).findall(script)]
    by_tool = _NAMES_ITS_UNIT.on(tool).fullmatch(plain_name(tool)) if len(fields) == 1 else None
    for name, member in fields.items() if is_sleeper else ():
        text = str(member) if type(member) in (int, float, str) else ""
        units = [one[1] for one in (_LENGTH_OF_SLEEP.on(name).fullmatch(plain_name(name)), by_tool) if one]
        if units and (amount := _AMOUNT.on(text).fullmatch(text)):
            sleeps.append((amount[1], amount[2] or units[0] or units[-1]))
    seconds: float = sum(float(length) * _SECONDS_IN.get(unit, 1) for length, unit in sleeps)
    return min(seconds, _LONGEST_SLEEP_S) if seconds >= SHORTEST_SLEEP_S else None


def is_a_bare_failure(text: str) -> bool:
    """Of a result with no flag or word of failure, such as `HTTP 502`."""
    return len(text) < SHORT and "\n" not in text and bool(_BARE_FAILURE.on(text).match(text.lower()))


def is_unanswered(failure: str) -> bool:
    """Whether the caller cannot know if the call happened. `failure` is in lower case."""
    is_said = (
        _UNANSWERED.search(failure)
        or (("502" in failure or "504" in failure) and _GATEWAY.search(failure))
        or (any(word in failure for word in ("cancel", "abort", "interrupt")) and _BROKEN_OFF.search(failure))
    )
    return bool(is_said) and not _ANSWERED.search(failure)
