"""The outages that each receiver knows of, and so the alarms that it is spared."""

import sqlite3
from collections.abc import Collection
from math import inf

from runvitals.streams.notify.notices import is_trouble, stays_firing
from runvitals.streams.notify.routes import evidence_text
from runvitals.times import parse_time
from runvitals.verdicts import Incident, VerdictChange

WAIT_S = 15
"""An alarm that an outage would explain waits this long for one."""
AFTER_S = 15
"""Runs have this long to recover after the outage has ended."""
BEFORE_S = 900
"""A tool fails for a while before that is an outage. This matters only to a notifier that is behind."""


def failed_tool(alarm: VerdictChange) -> str | None:
    """The tool whose outage would explain the alarm."""
    is_explainable = alarm.check in ("loop", "stop") and is_trouble(alarm)
    # A loop of good answers names a tool too, but no error.
    return evidence_text(alarm, "tool") if is_explainable and evidence_text(alarm, "error_class") else None


def is_outage(change: VerdictChange) -> bool:
    return isinstance(change, Incident) and change.to == "outage" and stays_firing(change)


class Outages:
    """Ended ones are kept, since the two topics are read in no common order."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def begin(self, outage: Incident, receiver: str) -> None:
        query = """INSERT INTO outages SELECT ?1, ?2, ?3, ?4, ?4 WHERE NOT EXISTS
            (SELECT * FROM outages WHERE (tool, receiver, ended_at) = (?1, ?2, ?4))"""
        self._db.execute(query, (outage.group, receiver, parse_time(outage.at), inf))

    def end(self, ending: Incident, receivers: Collection[str], now: float) -> None:
        query = (
            "UPDATE outages SET ended_at = ?, holds_until = ? WHERE (tool, receiver, ended_at) = (?, ?, ?)"
        )
        ended_at = parse_time(ending.at)
        self._db.executemany(
            query, [(ended_at, now + AFTER_S, ending.group, name, inf) for name in receivers]
        )

    def forget_before(self, moment: float) -> None:
        self._db.execute("DELETE FROM outages WHERE began_at < ?", (moment,))

    def held_until(self, alarm: VerdictChange, receiver: str) -> float:
        """A lasting alarm is held until a little after the outage, and a `once` from within it for ever."""
        tool = failed_tool(alarm)
        if tool is None:
            return 0
        outages = "FROM outages WHERE (tool, receiver) = (?, ?)"
        if stays_firing(alarm):
            return self._db.execute(f"SELECT max(holds_until) {outages}", (tool, receiver)).fetchone()[0] or 0
        query = f"SELECT * {outages} AND ? BETWEEN began_at - {BEFORE_S} AND ended_at"
        return inf if self._db.execute(query, (tool, receiver, parse_time(alarm.at))).fetchone() else 0
