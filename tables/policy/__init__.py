"""What is normal: the settings, their defaults, and the TOML file that changes them."""

from runvitals.tables.policy.document import (
    DEFAULT_POLICY,
    MAX_POLICY_CHARACTERS,
    POLICY_VERSION,
    Policy,
    build_policy,
    parse_policy,
    read_policy,
    unpack_policy,
)
from runvitals.tables.policy.rules import Rules
from runvitals.tables.policy.toml_settings import InvalidSettings

__all__ = [
    "DEFAULT_POLICY",
    "MAX_POLICY_CHARACTERS",
    "POLICY_VERSION",
    "InvalidSettings",
    "Policy",
    "Rules",
    "build_policy",
    "parse_policy",
    "read_policy",
    "unpack_policy",
]
