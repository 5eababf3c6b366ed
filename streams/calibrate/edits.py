"""Single settings of a policy: changing them, and listing how two policies differ."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import orjson

from runvitals.tables.policy import Policy, build_policy

Place = tuple[str, str] | None
"""A section's heading and name. None is the top of the file."""


class Edit(NamedTuple):
    place: Place
    setting: str
    old: Any
    new: Any

    @property
    def key(self) -> str:
        """As TOML spells it."""
        parts = (*(self.place or ()), self.setting)
        return ".".join(part if re.fullmatch(r"[\w-]+", part, re.ASCII) else spelled(part) for part in parts)

    def as_json(self) -> dict[str, Any]:
        return {"key": self.key, "old": self.old, "new": self.new}

    def __str__(self) -> str:
        return f"{self.key} from {spelled(self.old)} to {spelled(self.new)}"


def spelled(value: Any) -> str:
    return "none" if value is None else orjson.dumps(value).decode().removesuffix(".0")


def settings_at(policy: Policy, place: Place) -> dict[str, Any]:
    """Those in effect there, whether or not the policy has such a section."""
    section: msgspec.Struct
    match place:
        case ("tool", name):
            section = policy.tool_rules(name)
        case ("schedule", name):
            section = policy.schedules[name]
        case ("agent", name):
            section = policy.rules_for(None, name)
        case _:
            section = policy.rules_for(place and place[1])
    return msgspec.structs.asdict(section)


def edited(policy: Policy, edits: Iterable[Edit]) -> Policy:
    document = policy.document()
    for place, setting, _, new in edits:
        section = document
        if place:
            heading, name = place
            # A tool's own section replaces the pattern that matched it, so it has to say all that did.
            inherited = msgspec.to_builtins(policy.tool_rules(name)) if heading == "tool" else {}
            section = document.setdefault(heading, {}).setdefault(name, inherited)
        section[setting] = new
    return build_policy(document)


def differences(old: Policy, new: Policy) -> list[Edit]:
    """A section's setting is left out where it merely follows the top of the file."""
    top = list(_differences_at(old, new, None))
    followed = [edit[1:] for edit in top]
    sections = (("task_class", new.task_classes), ("agent", new.agents), ("tool", new.tools))
    places = [(heading, name) for heading, names in sections for name in names]
    return top + [
        edit for place in places for edit in _differences_at(old, new, place) if edit[1:] not in followed
    ]


def _differences_at(old: Policy, new: Policy, place: Place) -> Iterator[Edit]:
    before = settings_at(old, place)
    for setting, value in settings_at(new, place).items():
        if value != before[setting]:
            yield Edit(place, setting, before[setting], value)
