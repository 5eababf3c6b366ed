"""A hook's command line. Importing click, or even argparse, would take a good part of a hook's time."""

import getopt
import os

from msgspec import Struct

from runvitals.errors import RunvitalsError
from runvitals.streams.hooks.programs import PROGRAMS
from runvitals.tables.guarding import Permission
from runvitals.tables.policy import DEFAULT_POLICY, Policy, parse_policy

_FLAGS = ["nudge", "stop-after=", "stop-over-budget", "shadow", "policy=", "url="]


class Options(Struct):
    program: str
    permission: Permission
    policy_path: str | None
    url: str | None

    def read_policy(self) -> Policy:
        if not self.policy_path:
            return DEFAULT_POLICY
        with open(self.policy_path, encoding="utf-8-sig", errors="replace") as file:
            return parse_policy(file.read(), self.policy_path)


def parse_options(arguments: list[str]) -> Options:
    try:
        pairs, names = getopt.gnu_getopt(arguments, "", _FLAGS)
    except getopt.GetoptError as error:
        raise RunvitalsError(str(error)) from None
    if len(names) != 1 or names[0] not in PROGRAMS:
        raise RunvitalsError(f"expected install, or one of {', '.join(PROGRAMS)}")
    given = dict(pairs)
    steps = given.get("--stop-after")
    if steps is not None and not steps.isdecimal():
        raise RunvitalsError("--stop-after takes a number of steps")
    permission = Permission(
        nudge="--nudge" in given,
        stop_after=None if steps is None else int(steps),
        stop_over_budget="--stop-over-budget" in given,
        shadow="--shadow" in given,
    )
    policy_path = given.get("--policy") or os.environ.get("RUNVITALS_POLICY")
    return Options(names[0], permission, policy_path, given.get("--url") or os.environ.get("RUNVITALS_URL"))
