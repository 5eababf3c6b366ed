"""Turns verdict changes and incidents into queued notices. It is handed the time, and sends nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf

from runvitals.streams.notify import log, outages
from runvitals.streams.notify.muting import Muting
from runvitals.streams.notify.notices import AlertState, Notice, stays_firing
from runvitals.streams.notify.outbox import Key, Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.streams.notify.telling import Teller
from runvitals.streams.records.lateness import Judged
from runvitals.times import format_duration, parse_time
from runvitals.verdicts import Incident, VerdictChange

# A new notifier reads the verdicts of days past. Of those, it tells only what still stands
# once none has come for this long. After any start, it also lets the topics be read first.
BACKLOG_SETTLING_S = 5
# A run whose state was lost never sends the `expired` record that would close its alerts.
LONGEST_ALERT_S = 30 * 86_400
CHANGES_PER_TRANSACTION = 500  # the outbox is written on the event loop, so only for a moment
_HISTORY_LOG_PERIOD_S = 600


class Dispatcher:
    """Call each method within a transaction of the outbox, and again if that fails."""

    def __init__(self, routes: Routes, outbox: Outbox, now: float) -> None:
        self.suppressed = Counter(history=0, backlog=0, muted=0, incident=0)
        """Routed verdict changes that were not told at once, by reason."""
        self.muting = Muting(routes, outbox)
        self._routes = routes
        self._outbox = outbox
        self._outages = outages.Outages(outbox.db)
        self._teller = Teller(routes, outbox, self.muting, self._outages, self.suppressed)
        self._backlog_before = outbox.created_at - routes.max_late_s
        self._backlog_settles_at = now + BACKLOG_SETTLING_S
        self._history_logged_at = -inf

    def accept(self, judged: Iterable[Judged], positions: Mapping[str, int], now: float) -> None:
        """The notices and the position are saved together, so a crash neither skips nor doubles one."""
        for change, late_s in judged:
            if self._outbox.first_sight(change.id):
                self._apply(change, late_s, now)
        self._outbox.save_positions(positions)

    def release_held(self, now: float) -> bool:
        """Announce the trouble that has outlasted whatever held it. Returns whether more may be due."""
        due = [] if now < self._backlog_settles_at else self._outbox.due(now, CHANGES_PER_TRANSACTION)
        for key, receiver, standing in due:
            self._teller.review(key, receiver, standing, now)
        return len(due) == CHANGES_PER_TRANSACTION

    def expire_forgotten(self, now: float) -> None:
        for key in self._outbox.keys_unchanged_since(now - LONGEST_ALERT_S):
            for receiver, standing in self._outbox.standings(key).items():
                self._outbox.save_standing(key, receiver, AlertState(), now)
                if firing := standing.firing:
                    self._teller.enqueue(receiver, Notice("expired", firing, firing), now)
        self._outages.forget_before(now - LONGEST_ALERT_S)
        self.muting.forget_ended(now)
        self._outbox.hasten(now)  # the mutes, too, may have changed while no notifier ran

    def _apply(self, change: VerdictChange, late_s: float, now: float) -> None:
        wanting = set() if change.to in ("expired", "resolved") else self._routes.receivers_of(change)
        silenced_by = self._silenced_by(change, late_s, now)
        if wanting and silenced_by:
            self.suppressed[silenced_by] += 1
        if wanting and silenced_by == "history":
            self._log_history(change, late_s, now)
            wanting = set()
        if silenced_by == "backlog":
            self._backlog_settles_at = now + BACKLOG_SETTLING_S
        key = Key.of(change)
        standings = self._outbox.standings(key)
        if isinstance(change, Incident) and change.check == "tool":
            self._follow_outage(change, wanting, set(standings), now)
        for receiver in wanting | standings.keys():
            standing = standings.get(receiver, AlertState())
            if receiver not in wanting or (silenced_by and not stays_firing(change)):
                self._teller.close(key, receiver, standing, change, now)
            elif silenced_by == "backlog":
                self._teller.hold(key, receiver, standing, change, now)
            else:
                self._teller.offer(key, receiver, standing, change, now)
        self._close_others(change, now)
        if change.to == "resolved":
            self.muting.end_resolved(change, late_s, now)

    def _silenced_by(self, change: VerdictChange, late_s: float, now: float) -> str | None:
        at = parse_time(change.at)
        # History never counts towards an incident, so a late one has only waited for the workers.
        if not isinstance(change, Incident) and (late_s > self._routes.max_late_s or at == 0):
            return "history"
        if at < self._backlog_before:
            return "backlog"
        return "muted" if self.muting.covering(change, now) else None

    def _log_history(self, change: VerdictChange, late_s: float, now: float) -> None:
        """An agent whose clock is far behind looks like history too, and someone should know."""
        if now >= self._history_logged_at + _HISTORY_LOG_PERIOD_S:
            self._history_logged_at = now
            why = (
                f"its events came {format_duration(late_s)} late"
                if parse_time(change.at)
                else "it has no clock"
            )
            log.warning("run %r is taken for history, and notifies nobody: %s", change.run_id, why)

    def _follow_outage(self, change: Incident, wanting: set[str], knowing: set[str], now: float) -> None:
        sent = wanting if outages.is_outage(change) else set()
        if ended := knowing - sent:
            self._outages.end(change, ended, now)
            self._outbox.hasten(now + outages.AFTER_S)
        # A muted outage still explains alarms, unless it is muted only for the sake of its first run:
        # then other agents' alarms are all that would tell of it.
        mutes = self.muting.covering(change, now)
        if not mutes or not all(m.agent or m.labels for m in mutes):
            for receiver in sent:
                self._outages.begin(change, receiver)

    def _close_others(self, change: VerdictChange, now: float) -> None:
        """Some alerts get no last record of their own."""
        is_closed = change.check == "loop" and "run_closed" in change.evidence
        if not is_closed and (change.check, change.to) != ("loop", "ended"):
            return
        for key in self._outbox.keys_of(change.run_id):
            for receiver, standing in self._outbox.standings(key).items():
                latest = standing.held or standing.told
                # `deadline_exceeded` outlives the run's stop, but from then on there is nothing to wait for.
                if is_closed or (latest and latest.to == "deadline_exceeded"):
                    self._teller.close(key, receiver, standing, change, now)
