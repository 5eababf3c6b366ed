"""Replays history under many policies, and picks one."""
