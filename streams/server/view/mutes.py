"""A mute, as the API shows it."""

from typing import Any

from runvitals.streams.records.mutes import Mute
from runvitals.times import format_time


def describe_mute(mute: Mute) -> dict[str, Any]:
    """Only a mute that reaches beyond one run has `covers`."""
    described = {"until": format_time(mute.until), "by": mute.by}
    return described if mute.run_id else {**described, "covers": mute.conditions}
