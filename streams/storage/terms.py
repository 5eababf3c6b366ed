"""What runs and alarms are found by, and the conditions that the list of runs and trends both use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Self
from zlib import crc32

import orjson

from runvitals.verdicts import VerdictChange

Term = tuple[str, str]
"""A filter's name, and a value under which it finds a run."""

ANY = "any"
LOOP = "stuck_loop"
OF_IDENTITY = ("agent", "label")
OF_ALARMS = ("had", "blamed", "stood")


def identity_terms(agent: str | None, labels: Mapping[str, str]) -> list[Term]:
    terms = [("label", f"{key}={value}") for key, value in labels.items()]
    return [("agent", agent), *terms] if agent else terms


def alarm_terms(change: VerdictChange) -> list[Term]:
    """Its verdict, and the tools that it names."""
    lap = change.evidence.get("tools") if change.to == LOOP else None
    tools = [change.evidence["tool"]] if "tool" in change.evidence else lap if isinstance(lap, list) else []
    named = dict.fromkeys(tool for tool in tools if isinstance(tool, str))
    return [("had", ANY), ("had", change.to), *(("blamed", tool) for tool in named)]


def encode(terms: Term | list[Term]) -> str:
    """As JSON. Its strings escape their quotes, so one term is found among others by its text alone."""
    return orjson.dumps(terms).decode()


def decode_terms(text: str) -> list[Term]:
    return [(name, value) for name, value in orjson.loads(text)]


def marks_of(terms: Iterable[Term]) -> int:
    return sum(set(map(_mark_of, terms)))


@lru_cache(maxsize=4096)
def _mark_of(term: Term) -> int:
    return 1 << crc32(orjson.dumps(term)) % 63


class Where:
    """Conditions in SQL that must all hold, with their values."""

    def __init__(self, condition: str = "1", *values: object) -> None:
        self.sql, self.values = condition, list(values)

    def add(self, condition: str, *values: object) -> Self:
        self.sql += f" AND {condition}"
        self.values += values
        return self

    def having(self, terms: Iterable[Term], column: str = "terms") -> Self:
        for choice in _choices(terms):
            self.add("(" + " OR ".join([f"instr({column}, ?)"] * len(choice)) + ")", *map(encode, choice))
        return self

    def marked_with(self, terms: Iterable[Term]) -> Self:
        """It rules out most runs without these terms, at a tenth of the cost of looking in a text."""
        for choice in _choices(terms):
            self.add("marks & ?", marks_of(choice))
        return self


def _choices(terms: Iterable[Term]) -> Iterable[list[Term]]:
    """A run has one agent, one class and one value of a label, so of several such terms, either will do."""
    choices = defaultdict(list)
    for name, value in terms:
        which = {"agent": "", "task_class": "", "label": value.partition("=")[0]}.get(name, value)
        choices[name, which].append((name, value))
    return choices.values()


def lasting_in(since: float, until: float) -> Where:
    """Of stints and alarms, at any moment of the span. What has no clock lies outside no span."""
    return Where("(last_at >= ? AND first_at <= ? OR first_at = 0)", since, until)


def raised_in(since: float, until: float) -> Where:
    return lasting_in(since, until).add("(first_at >= ? OR first_at = 0)", since)
