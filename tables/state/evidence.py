"""Tells new evidence from evidence that the run has shown before."""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from runvitals.tables.state.rings import KEPT, WIDTH, refreshed
from runvitals.tables.state.stores import plain_stores


@plain_stores
class Memory(Struct, array_like=True, gc=False):
    """The latest distinct values of one kind of digest."""

    values: bytes = b""
    baseline_left: int = 0

    def is_new(self, value: bytes) -> bool:
        """Remember `value`, and say whether it is news."""
        known = self.values.rfind(value) >= 0
        self.values = refreshed(self.values, value) if known else (self.values + value)[KEPT:]
        if self.baseline_left:
            self.baseline_left -= 1
            return False
        return not known


@plain_stores
class Evidence(Struct, array_like=True, gc=False):
    progress: Memory = field(default_factory=Memory)
    answers: Memory = field(default_factory=Memory)
    """Results, and the error classes of steps with no result."""
    normalizer: str | None = None
    moved_at: float | None = None
    """When the last new evidence came. None until there has been any."""

    def key(self) -> str:
        """Tells apart the keys under which the digests were made."""
        return "@".join(read_normalizer(self.normalizer)[1:]).strip("@")

    def expect_again(self, baseline: int) -> bool:
        """Every digest now differs for no reason, so the next `baseline` of each kind prove nothing.

        Returns whether there were earlier digests to differ from.
        """
        in_use = [memory for memory in (self.progress, self.answers) if memory.values]
        for memory in in_use:
            memory.baseline_left = min(baseline, len(memory.values) // WIDTH)  # no more can come back
        return bool(in_use)


class NormalizerParts(NamedTuple):
    """`v2.OWN_KEY.tools@SEALED_BY`. The name is all that the agent sent, and any part may be empty."""

    name: str
    own_key: str
    sealed_by: str


@lru_cache(maxsize=256)
def read_normalizer(normalizer: str | None) -> NormalizerParts:
    sealed = re.fullmatch(r"(.*)@([0-9a-f]{6})", normalizer or "", re.DOTALL)
    name, sealed_by = sealed.groups() if sealed else (normalizer or "", "")
    return NormalizerParts(name, name.partition(".")[2].partition(".")[0], sealed_by)
