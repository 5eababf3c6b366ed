"""How every producer reports a call that never reached a tool. Such a call raises no outage."""

DENIED = "ToolDenied"
"""The error class where a person or a rule refused it."""
BLOCKED = "ToolBlocked"
"""The error class where a guard or a framework did."""
UNKNOWN_TOOL = "(unknown tool)"
"""Stands for a name that a model made up, which is content."""

# How Claude Code's answers to such calls begin, in hooks and in transcripts.
CLAUDE_CODE_DENIALS = ("Claude requested permissions to ", "The user doesn't want to ", "Permission to use ")
CLAUDE_CODE_UNKNOWN_TOOL = "<tool_use_error>Error: No such tool available"
