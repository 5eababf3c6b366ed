"""Formats with a clock, in which one run takes task after task: coding agents' sessions, and ATIF."""
