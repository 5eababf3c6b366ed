from msgspec import Struct

from runvitals.tables.state.stores import plain_stores
from runvitals.verdicts import Severity


@plain_stores
class Status(Struct, array_like=True, gc=False):
    """Where one check stands."""

    row: str | None = None
    """The row that last held. It differs from `verdict` under a resolution."""
    verdict: str | None = None
    """What subscribers were last told."""
    severity: Severity = "ok"
