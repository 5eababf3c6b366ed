"""The adapter for LangGraph and LangChain's `create_agent`. See docs/frameworks.md."""

from runvitals.adapters.langgraph.handler import RunvitalsHandler

__all__ = ["RunvitalsHandler"]
