"""What a call does: it reads, it sets something, or it adds something each time that it is made."""

import re
from functools import lru_cache
from typing import Literal

from runvitals.events import Access
from runvitals.tables.policy import Policy

KnownBy = Literal["policy", "call", "name"]

# A shell does, and fails with, whatever it was asked to run.
is_a_shell = re.compile(
    r"(?i)(.*[_.:-])?(bash|z?sh|(power)?shell|terminal)([_.-].*)?|(exec(ute)?|run)[_-]?(command|cmd)|exec|cmd"
).fullmatch

# The first kind that has a word in the name wins.
_WORDS: dict[Access, str] = {
    "read": "get list read search find fetch query check view show describe lookup",
    "write": "update upsert set write edit modify replace patch put save delete remove cancel move rename",
    "add": "send post create book refund charge pay transfer submit publish insert add place reply "
    "invite append",
}
_TYPING = {"key", "keys", "keystrokes", "input", "stdin"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def access_of(policy: Policy, tool: str, declared: Access | None) -> tuple[Access | None, KnownBy]:
    if policy.tools and (ruled := policy.tool_rules(tool).access):
        return ruled, "policy"
    return (declared, "call") if declared else _by_name(tool)


@lru_cache(maxsize=4096)
def _by_name(tool: str) -> tuple[Access | None, KnownBy]:
    words = [word.lower() for word in _WORD.findall(tool)]
    is_arithmetic = re.split(r"__|[.:/]", tool)[-1].lower() == "add"
    if is_a_shell(tool) or is_arithmetic or ("send" in words and words[-1] in _TYPING):
        return None, "name"
    return next(
        (kind for kind, own in _WORDS.items() if not set(own.split()).isdisjoint(words)), None
    ), "name"
