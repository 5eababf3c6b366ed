"""The store: the log of events and verdicts, and the tables of runs, alarms and incidents made from it."""
