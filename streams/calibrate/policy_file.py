"""A policy as a TOML file."""

import re
from collections.abc import Collection

import tomli_w

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.tables.policy import Policy, parse_policy


def policy_text(calibration: Calibration) -> str:
    runs, start = len(calibration.history.runs), calibration.start.id
    return as_toml(calibration.chosen, f"written by `runvitals calibrate` from {runs} runs and {start}")


def is_draft(text: str, logged: Collection[Policy]) -> bool:
    """Whether `calibrate` wrote this, and it has been neither edited nor put in force since."""
    heading = re.match(r"# (.+), written by `runvitals calibrate` from \d+ runs and (.+)\.\n", text)
    if heading is None:
        return False
    policy = parse_policy(text)
    is_a_copy = policy.id == heading[2]  # of what was in force already, from another file
    return policy.id == heading[1] and (is_a_copy or policy not in logged)


def as_toml(policy: Policy, comment: str) -> str:
    """Raises if a worker would refuse it, as it would a file with thousands of task classes."""
    heading = f"# {policy.id}, {comment}.\n# A setting that is left out has its default.\n"
    text = heading + tomli_w.dumps(policy.document())
    parse_policy(text, "the changed policy")
    return text
