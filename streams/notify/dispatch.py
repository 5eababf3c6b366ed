"""Turns verdict changes and mutes into queued notices. It is handed the time, and sends nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf

from runvitals.streams.notify import log, notices
from runvitals.streams.notify.notices import AlertState, Notice
from runvitals.streams.notify.outbox import Key, Outbox
from runvitals.streams.notify.routes import Alertmanager, Routes
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import Mute
from runvitals.times import format_duration, parse_time
from runvitals.verdicts import VerdictChange

# A new notifier reads the verdicts of days past. Of those, it tells only what still stands
# once none has come for this long.
BACKLOG_SETTLING_S = 5
# A run whose state was lost never sends the `expired` record that would close its alerts.
LONGEST_ALERT_S = 30 * 86_400
_HISTORY_LOG_PERIOD_S = 600


class Dispatcher:
    def __init__(self, routes: Routes, outbox: Outbox, now: float) -> None:
        self.suppressed = Counter(history=0, backlog=0, muted=0)
        """Routed verdict changes that were not told at once, by reason."""
        self._routes = routes
        self._outbox = outbox
        self._muted_until: dict[str, float] = {}
        self._backlog_before = outbox.created_at - routes.max_late_s
        self._backlog_settles_at: float | None = now + BACKLOG_SETTLING_S
        self._history_logged_at = -inf

    def accept(self, judged: Iterable[Judged], positions: Mapping[str, int], now: float) -> None:
        """The notices and the position are saved together, so a crash neither skips nor doubles one."""
        with self._outbox.transaction():
            for change, late_s in judged:
                if self._outbox.first_sight(change.id):
                    self._apply(change, late_s, now)
            self._outbox.save_positions(positions)

    def mute(self, mutes: Iterable[Mute], now: float) -> None:
        latest = {mute.run_id: mute.until for mute in mutes}
        self._muted_until |= latest
        with self._outbox.transaction():
            for run_id in (run_id for run_id, until in latest.items() if until > now):
                for key in self._outbox.keys_of(run_id):
                    self._withdraw(key, now)

    def release_held(self, now: float) -> None:
        """Announce the trouble that outlasted its mute, or the backlog."""
        if self._backlog_settles_at is not None and now < self._backlog_settles_at:
            return
        unmuted = [run_id for run_id, until in self._muted_until.items() if until <= now]
        for run_id in unmuted:
            del self._muted_until[run_id]
        if self._backlog_settles_at is None:
            keys = [key for run_id in unmuted for key in self._outbox.keys_of(run_id)]
        else:
            keys = [key for key in self._outbox.keys_held() if key.run_id not in self._muted_until]
        self._backlog_settles_at = None
        with self._outbox.transaction():
            for key in keys:
                self._release(key, now)

    def expire_forgotten(self, now: float) -> None:
        with self._outbox.transaction():
            for key in self._outbox.keys_unchanged_since(now - LONGEST_ALERT_S):
                for receiver, standing in self._outbox.standings(key).items():
                    firing = standing.firing
                    notice = Notice("expired", firing, firing) if firing else None
                    self._save(key, receiver, AlertState(), notice, now)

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
        tell = notices.hold if silenced_by else notices.announce
        key = Key.of(change)
        standings = self._outbox.standings(key)
        for receiver in wanting | standings.keys():
            step = tell if receiver in wanting else notices.close
            self._save(key, receiver, *step(standings.get(receiver, AlertState()), change), now)
        if (change.check, change.to) == ("loop", "ended"):
            self._close_missed_deadline(change, now)

    def _silenced_by(self, change: VerdictChange, late_s: float, now: float) -> str | None:
        at = parse_time(change.at)
        if late_s > self._routes.max_late_s or at == 0:
            return "history"
        if at < self._backlog_before:
            return "backlog"
        return "muted" if self._muted_until.get(change.run_id, 0) > now else None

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

    def _close_missed_deadline(self, ended: VerdictChange, now: float) -> None:
        """`deadline_exceeded` outlives the run's stop, but from then on there is nothing to wait for."""
        key = Key(ended.run_id, "deadline", "")
        for receiver, standing in self._outbox.standings(key).items():
            latest = standing.held or standing.told
            if latest and latest.to == "deadline_exceeded":
                self._save(key, receiver, *notices.close(standing, ended), now)

    def _withdraw(self, key: Key, now: float) -> None:
        """Only Alertmanager goes on paging by itself, so only it must hear of a mute."""
        for receiver, standing in self._outbox.standings(key).items():
            firing = standing.firing
            if firing and isinstance(self._routes.receiver[receiver], Alertmanager):
                held = AlertState(held=standing.held or firing)
                self._save(key, receiver, held, Notice("muted", firing, firing), now)

    def _release(self, key: Key, now: float) -> None:
        for receiver, standing in self._outbox.standings(key).items():
            if standing.held:
                self._save(key, receiver, *notices.announce(standing, standing.held), now)

    def _save(self, key: Key, receiver: str, standing: AlertState, notice: Notice | None, now: float) -> None:
        self._outbox.save_standing(key, receiver, standing, now)
        if notice:
            self._outbox.enqueue(receiver, notice, now)
