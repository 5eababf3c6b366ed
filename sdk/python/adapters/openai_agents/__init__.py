"""The adapter for the OpenAI Agents SDK. See docs/frameworks.md."""

from runvitals.adapters.openai_agents.runner import RunvitalsRunner

__all__ = ["RunvitalsRunner"]
