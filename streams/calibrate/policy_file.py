"""A policy as a TOML file."""

import tomli_w

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.tables.policy import Policy, parse_policy


def policy_text(calibration: Calibration) -> str:
    runs, start = len(calibration.history.runs), calibration.start.id
    return as_toml(
        calibration.chosen, f"Written by `runvitals calibrate` from {runs} runs, starting from {start}."
    )


def as_toml(policy: Policy, comment: str) -> str:
    """Raises if a worker would refuse it, as it would a file with thousands of task classes."""
    text = f"# {comment}\n# A setting that is left out has its default.\n{tomli_w.dumps(policy.document())}"
    parse_policy(text, "the changed policy")
    return text
