"""The adapter for Pydantic AI. See docs/pydantic-ai.md."""

from runvitals.adapters.pydantic_ai.capability import RunvitalsCapability

__all__ = ["RunvitalsCapability"]
