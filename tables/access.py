"""What a call does: it reads, it sets something, or it adds something each time that it is made."""

import re
from functools import lru_cache
from typing import Any, Literal

import orjson
from msgspec import Struct, field

from runvitals.events import Access
from runvitals.tables.clock import FixedTime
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
# Typing, arithmetic, and an agent's notes to itself.
_NO_ACCESS = re.compile(
    r"\b(send (keys?|keystrokes|input)|stdin|calculator|add (two )?numbers|"
    r"todo write|write todos|update plan)\b"
).search
# A question, or a name in which the word of adding is a noun.
_ASKS = re.compile(r"(can|is|has)\b|(book|refund|charge|transfer|place) (info|details|status|history)$").match
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def access_of(policy: Policy, tool: str, declared: Access | None) -> tuple[Access | None, KnownBy]:
    if policy.tools and (ruled := policy.tool_rules(tool).access):
        return ruled, "policy"
    return (declared, "call") if declared else (access_by_name(tool), "name")


@lru_cache(maxsize=4096)
def access_by_name(tool: str) -> Access | None:
    name = re.sub(r"^mcp__.+?__", "", tool)  # a server's name says nothing of its tools
    words = [word.lower() for word in _WORD.findall(name)]
    if is_a_shell(name) or _NO_ACCESS(" ".join(words)) or re.split(r"__|[.:/]", name)[-1].lower() == "add":
        return None
    if _ASKS(" ".join(words)):
        return "read"
    return next((kind for kind, own in _WORDS.items() if not set(own.split()).isdisjoint(words)), None)


def correction(tool: str, known_by: KnownBy, access: Access) -> tuple[str, dict[str, Any]]:
    """For an inferred verdict: a sentence on what to do if the inference is wrong, and its evidence."""
    key = tool if re.fullmatch(r"[A-Za-z0-9_-]+", tool) else orjson.dumps(tool).decode()
    line = f'tool.{key}.access = "{access}"'
    basis = {"name": "its name", "call": "what the tool declares", "policy": "the policy"}[known_by]
    case = "a repeat of it does no harm" if access == "write" else "it changes nothing"
    advice = f"This is inferred from {basis}. If {case}, put {line} in the policy."
    return advice, {"inferred": True, "tool": tool, "access_from": known_by, "policy_line": line}


class Add(Struct, array_like=True, gc=False):
    """The calls of one signature, of a tool that adds."""

    tool: str
    known_by: KnownBy
    first_step: int = 0
    relayed: bool = False
    subject: str | None = None
    """Set once it has been in trouble."""
    in_a_row: int = 0
    """Its successes with nothing between but reads and failures."""
    most_in_a_row: int = 0
    result: bytes = b""
    """Of its first success, which stands for the later ones too."""
    in_doubt: bool = False
    unanswered_at: FixedTime | None = None
    """Until there has been a look."""
    batch: str | int | None = None
    """Of that attempt, and then of the look."""
    was_left: bool = False
    """The run stopped with no look."""
    retried_blind: bool = False
    abandoned_call: str | None = None
    """It was in flight when the run broke off, so its end is no second attempt."""


class Undone(Struct, array_like=True, frozen=True, gc=False):
    """The last write or add, if it failed."""

    tool: str
    error_class: str
    known_by: KnownBy
    batch: str | int | None = None


class Undeclared(Struct, array_like=True, gc=False):
    """What checks/inferred.py keeps of a run, from its first add or failed write."""

    adds: dict[str, Add] = field(default_factory=dict)
    undone: Undone | None = None
    relayed_tools: dict[str, None] = field(default_factory=dict)
    relayed_calls: int = 0

    def forget_successes(self) -> None:
        """The run has moved on, so the same call again is new work."""
        for add in self.adds.values():
            add.in_a_row, add.result = 0, b""
