"""Turns content into keyed digests. docs/internals/digest-algorithm.md specifies them."""

from runvitals.digests.canonical import canonical_json
from runvitals.digests.digester import UNKNOWN, BegunCall, Digester, Normalizer, StepDigests

__all__ = ["UNKNOWN", "BegunCall", "Digester", "Normalizer", "StepDigests", "canonical_json"]
