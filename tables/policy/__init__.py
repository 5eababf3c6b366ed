"""What is normal: default rules, overrides per task class, agent and tool, and schedules, read from TOML."""

import hashlib
import re
import zlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from os import PathLike
from typing import Any

import msgspec
import orjson

from runvitals.tables.checks import CHECKS
from runvitals.tables.policy.rules import LATER_SETTINGS, RETIRED_SETTINGS, JobSchedule, ToolRules
from runvitals.tables.policy.rules import Rules as Rules
from runvitals.tables.policy.toml_settings import InvalidSettings as InvalidSettings
from runvitals.tables.policy.toml_settings import (
    as_table,
    check_keys,
    converted,
    least_characters,
    parse_settings,
    read_settings,
)
from runvitals.verdicts import SEVERITY_RANK

POLICY_VERSION = 1
MAX_POLICY_CHARACTERS = 65_536

_HEADER_KEYS = ("version", "name", "task_class", "agent", "tool", "schedule")
_USUAL_TOOL = ToolRules()
_LARGEST_STORED_BYTES = 1024
_EVER_IN_FORCE: dict[str, "Policy"] = {}
"""The large ones, by id. A log keeps every policy, and whoever judges it reads them before any event."""


class Policy:
    """Immutable. `packed` holds all of it, so that a run's state can outlive the file it came from.

    A large one is not stored with each run. That holds its `part`, which finds the `whole` again by its id.
    """

    def __init__(self, packed: bytes) -> None:
        text = zlib.decompress(packed)
        stored = orjson.loads(text)
        self.packed = packed
        self.name: str = stored["name"]
        self.is_a_part = "part_of" in stored
        self.id: str = stored.get("part_of") or f"{self.name}@{hashlib.sha256(text).hexdigest()[:6]}"
        self.defaults = msgspec.convert(stored["defaults"], Rules)
        self.task_classes, self.agents = (
            {name: msgspec.convert(stored["defaults"] | changed, Rules) for name, changed in section.items()}
            for section in (stored["task_class"], stored.get("agent", {}))
        )
        self.varies = bool(self.task_classes or self.agents)
        self.tools = msgspec.convert(stored.get("tool", {}), dict[str, ToolRules])
        self.schedules = msgspec.convert(stored.get("schedule", {}), dict[str, JobSchedule])
        self._patterns = sorted((name for name in self.tools if "*" in name), key=len, reverse=True)
        self.tool_rules = lru_cache(maxsize=8192)(self._tool_rules)
        self._parts: dict[int, Policy] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack_policy, (self.packed,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.packed == other.packed

    def __hash__(self) -> int:
        return hash(self.packed)

    def rules_for(self, task_class: str | None, agent: str | None = None) -> Rules:
        """An agent's section is for its runs that name no task class."""
        if task_class:
            return self.task_classes.get(task_class, self.defaults)
        return self.agents.get(agent or "", self.defaults)

    def _tool_rules(self, tool: str) -> ToolRules:
        """The section of that name, else the longest pattern that matches, in which only `*` is special."""
        matches = (name for name in self._patterns if fnmatchcase(tool, re.sub(r"[?[]", r"[\g<0>]", name)))
        return self.tools.get(tool) or self.tools.get(next(matches, tool), _USUAL_TOOL)

    def part(self, task_class: str | None, agent: str | None) -> "Policy":
        """The rules of such a run: all that its timers and its groups need. A small one is its own."""
        if len(self.packed) <= _LARGEST_STORED_BYTES or self.is_a_part:
            return self
        rules = self.rules_for(task_class, agent)
        if id(rules) not in self._parts:
            stored = {"name": self.name, "part_of": self.id, "defaults": _difference(rules, Rules())}
            self._parts[id(rules)] = _packed(stored | {"task_class": {}})
        return self._parts[id(rules)]

    def whole(self) -> "Policy | None":
        return _EVER_IN_FORCE.get(self.id)

    def note_in_force(self) -> None:
        if len(self.packed) > _LARGEST_STORED_BYTES and not self.is_a_part:
            _EVER_IN_FORCE[self.id] = self

    def document(self) -> dict[str, Any]:
        """The shortest document from which `build_policy` makes this policy."""
        document = {"version": POLICY_VERSION, "name": self.name} | _difference(self.defaults, Rules())
        sections = {
            heading: {name: self._settings_of(rules) for name, rules in section.items()}
            for heading, section in (("task_class", self.task_classes), ("agent", self.agents))
        } | msgspec.to_builtins({"tool": self.tools, "schedule": self.schedules})
        return document | {heading: section for heading, section in sections.items() if section}

    def _settings_of(self, section: Rules) -> dict[str, Any]:
        """Without the severities that it inherits, which could take a document past the file's limit."""
        settings = _difference(section, self.defaults)
        for check, rows in settings.pop("severity", {}).items():
            if own := dict(sorted(rows.items() - self.defaults.severity.get(check, {}).items())):
                settings.setdefault("severity", {})[check] = own
        return settings


@lru_cache(maxsize=256)
def unpack_policy(packed: bytes) -> Policy:
    """Cached, so that all the runs under one policy share one object."""
    return Policy(packed)


def read_policy(path: str | PathLike[str]) -> Policy:
    return parse_policy(read_settings(path, MAX_POLICY_CHARACTERS), str(path))


def parse_policy(text: str, place: str = "policy") -> Policy:
    """Read TOML. `place` begins each error message."""
    return parse_settings(text, place, MAX_POLICY_CHARACTERS, _from_a_file)


def _from_a_file(document: dict[str, Any]) -> Policy:
    policy = build_policy(document)
    sections = [document, *document.get("task_class", {}).values(), *document.get("agent", {}).values()]
    for name in RETIRED_SETTINGS:
        if any(name in section for section in sections):
            _say_that_it_is_gone(name)
    return policy


@cache
def _say_that_it_is_gone(setting: str) -> None:
    import logging  # a hook starts faster without

    logging.getLogger(__name__).warning("the policy setting %s is gone, and does nothing: delete it", setting)


def build_policy(document: Mapping[str, Any], *, any_size: bool = False) -> Policy:
    """Make a policy from a mapping laid out like the TOML file. `any_size` spares one already in force the
    limits that it may predate.
    """
    if not any_size and least_characters(document) > MAX_POLICY_CHARACTERS:
        raise InvalidSettings(f"over the limit of {MAX_POLICY_CHARACTERS} characters")
    if heading := next(iter(document.keys() & {"default", "defaults"}), None):
        raise InvalidSettings(f"{heading}: unknown key; default settings go at the top, under no heading")
    check_keys(document, (*_HEADER_KEYS, *Rules.__struct_fields__), "")
    if document.get("version", POLICY_VERSION) != POLICY_VERSION:
        raise InvalidSettings(f"version: this release reads policy version {POLICY_VERSION}")
    name = document.get("name", "default")
    if not isinstance(name, str) or not re.fullmatch(r"[\w. -]{1,64}", name):
        raise InvalidSettings("name: use up to 64 letters, digits, spaces, dots and dashes")
    defaults = _overridden(Rules(), {k: v for k, v in document.items() if k not in _HEADER_KEYS}, "")
    changed = _difference(defaults, Rules())
    kept = {k: v for k, v in msgspec.to_builtins(defaults).items() if k in changed or k not in LATER_SETTINGS}
    stored: dict[str, Any] = {"name": name, "defaults": kept, "task_class": {}}
    for heading in _HEADER_KEYS[2:]:
        for key, settings in as_table(document.get(heading, {}), f"{heading}.").items():
            stored.setdefault(heading, {})[key] = _section(heading, settings, defaults, f"{heading}.{key}.")
    policy = _packed(stored)
    if any_size:
        policy.note_in_force()
    else:
        _check_silence(policy)
    return policy


def _packed(stored: dict[str, Any]) -> Policy:
    return unpack_policy(zlib.compress(orjson.dumps(stored, option=orjson.OPT_SORT_KEYS)))


def _check_silence(policy: Policy) -> None:
    sections = {f"task_class.{name}.": rules for name, rules in policy.task_classes.items()}
    sections |= {f"agent.{name}.": rules for name, rules in policy.agents.items()}
    for prefix, rules in ({"": policy.defaults} | sections).items():
        if rules.silence_s < rules.heartbeat_s:
            raise InvalidSettings(
                f"{prefix}silence_s: less than the {rules.heartbeat_s:g} s between heartbeats, so live "
                "runs would keep turning unreachable. Raise it, or set heartbeat_s if yours come more often"
            )


def _section(heading: str, settings: Any, defaults: Rules, prefix: str) -> Any:
    if heading in ("task_class", "agent"):
        return _difference(_overridden(defaults, settings, prefix), defaults)
    kind: type[msgspec.Struct] = ToolRules if heading == "tool" else JobSchedule
    check_keys(settings, kind.__struct_fields__, prefix)
    section = converted(settings, kind, prefix)
    if isinstance(section, JobSchedule):
        from runvitals.tables.policy.due_times import check_schedule  # a hook starts faster without cron

        check_schedule(section, prefix)
    return msgspec.to_builtins(section)


def _overridden(base: Rules, settings: Any, prefix: str) -> Rules:
    check_keys(settings, Rules.__struct_fields__, prefix)
    severity = _severities(base, settings.get("severity", {}), f"{prefix}severity.")
    rules = converted(msgspec.to_builtins(base) | settings | {"severity": severity}, Rules, prefix)
    if rules.stale_repeats > rules.stale_window:
        raise InvalidSettings(f"{prefix}stale_repeats: more than stale_window, so it could never hold")
    return rules


def _severities(base: Rules, changes: Any, prefix: str) -> dict[str, dict[str, Any]]:
    check_keys(changes, CHECKS, prefix)
    merged: dict[str, dict[str, Any]] = {check: dict(rows) for check, rows in base.severity.items()}
    for check, rows in changes.items():
        check_keys(rows, CHECKS[check].rows, f"{prefix}{check}.")
        for row, value in rows.items():
            severity = str(value).lower()
            if severity not in SEVERITY_RANK:
                raise InvalidSettings(f"{prefix}{check}.{row}: expected one of {', '.join(SEVERITY_RANK)}")
            merged.setdefault(check, {})[row] = severity
    return merged


def _difference(rules: Rules, base: Rules) -> dict[str, Any]:
    usual = msgspec.to_builtins(base)
    return {key: value for key, value in msgspec.to_builtins(rules).items() if value != usual[key]}


DEFAULT_POLICY = build_policy({})
