from typing import Literal

from msgspec import Struct

Basis = Literal["progress", "result", "error_class"]


class Step(Struct, gc=False):
    """An action, fingerprinted, and what was new about it."""

    tool: str
    batch: str | int | None
    signature: bytes
    result: bytes
    error: bytes
    error_class: str | None
    basis: Basis | None
    """Which field is the step's evidence, if any."""
    is_new: bool
    acknowledged: bool
    has_new_result: bool
    """It differs from `is_new` where the evidence is `progress`."""
