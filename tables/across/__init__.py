"""The second fold: verdicts about groups of runs. Start at `groups.py`; each check has a module."""
