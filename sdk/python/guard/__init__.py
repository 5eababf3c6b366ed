"""Judges a run in the agent's own process, and acts as far as its owner allows."""

from runvitals.guard.guard import Guard
from runvitals.tables.guarding import Decision

__all__ = ["Decision", "Guard"]
