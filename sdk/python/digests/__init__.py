"""Turns content into keyed digests. docs/internals/digest-algorithm.md specifies them."""

from runvitals.digests.canonical import canonical_json
from runvitals.digests.digester import UNKNOWN, BegunCall, Digester, Normalizer, StepDigests
from runvitals.digests.effects import access_of

__all__ = [
    "UNKNOWN",
    "BegunCall",
    "Digester",
    "Normalizer",
    "StepDigests",
    "access_of",
    "canonical_json",
]
