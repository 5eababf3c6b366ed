"""Turns verdict changes and incidents into queued notices. It is handed the time, and sends nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf

from msgspec.structs import replace

from runvitals.streams.notify import log, notices, outages
from runvitals.streams.notify.muting import Muting
from runvitals.streams.notify.notices import AlertState, Notice, stays_firing
from runvitals.streams.notify.outbox import Key, Outbox
from runvitals.streams.notify.routes import PagerDuty, Routes
from runvitals.streams.records.lateness import Judged
from runvitals.streams.records.mutes import StandingMute
from runvitals.times import format_duration, parse_time
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange

# A new notifier reads the verdicts of days past. Of those, it tells only what still stands
# once none has come for this long. After any start, it also lets the topics be read first.
BACKLOG_SETTLING_S = 5
# A run whose state was lost never sends the `expired` record that would close its alerts.
LONGEST_ALERT_S = 30 * 86_400
CHANGES_PER_TRANSACTION = 500  # the outbox is written on the event loop, so only for a moment
_HISTORY_LOG_PERIOD_S = 600


class Dispatcher:
    """Each public method is one transaction of the outbox, and can be called again if that fails."""

    def __init__(self, routes: Routes, outbox: Outbox, now: float) -> None:
        self.suppressed = Counter(history=0, backlog=0, muted=0, incident=0)
        """Routed verdict changes that were not told at once, by reason."""
        self.muting = Muting(routes, outbox)
        self._routes = routes
        self._outbox = outbox
        self._outages = outages.Outages(outbox.db)
        self._await_outages = routes.receivers_of_outages()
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
            self._review(key, receiver, standing, now)
        return len(due) == CHANGES_PER_TRANSACTION

    def expire_forgotten(self, now: float) -> None:
        for key in self._outbox.keys_unchanged_since(now - LONGEST_ALERT_S):
            for receiver, standing in self._outbox.standings(key).items():
                self._outbox.save_standing(key, receiver, AlertState(), now)
                if firing := standing.firing:
                    self._enqueue(receiver, Notice("expired", firing, firing), now)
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
                self._close(key, receiver, standing, change, now)
            elif silenced_by == "backlog":
                self._outbox.save_standing(
                    key, receiver, self._holding(standing, change, receiver, now), now, now
                )
            else:
                self._offer(key, receiver, standing, change, now)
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
        if not mutes or not all(isinstance(m, StandingMute) and (m.agent or m.labels) for m in mutes):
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
                    self._close(key, receiver, standing, change, now)

    def _holding(self, standing: AlertState, change: VerdictChange, receiver: str, now: float) -> AlertState:
        if receiver not in self._await_outages or outages.failed_tool(change) is None:
            return replace(standing, held=change, wait_until=0)
        is_waiting = standing.held and standing.wait_until > now
        return replace(
            standing, held=change, wait_until=standing.wait_until if is_waiting else now + outages.WAIT_S
        )

    def _offer(
        self, key: Key, receiver: str, standing: AlertState, change: VerdictChange, now: float
    ) -> None:
        if standing.held and not stays_firing(standing.held) and standing.held.to != change.to:
            # A waiting `once` has to make room, and would otherwise be lost.
            self._review(key, receiver, replace(standing, wait_until=0), now)
            standing = self._outbox.standings(key).get(receiver, AlertState())
        self._review(key, receiver, self._holding(standing, change, receiver, now), now)

    def _review(self, key: Key, receiver: str, standing: AlertState, now: float) -> None:
        """Tell what is held, drop it, or say when to look again."""
        held, firing = standing.held, standing.firing
        told_muted_until = self.muting.muted_until(firing, now) if firing else 0
        standing = replace(standing, muted=bool(told_muted_until))
        if held is None:
            self._outbox.save_standing(key, receiver, standing, now, told_muted_until or None)
            return
        if standing.wait_until > now:
            self._outbox.save_standing(key, receiver, standing, now, standing.wait_until)
            return
        explained_until = self._outages.held_until(self._cause_of(held, receiver), receiver)
        self.suppressed["incident"] += bool(standing.wait_until and explained_until > now)
        due_at = max(explained_until, self.muting.muted_until(held, now))
        if due_at <= now:
            after, notice = notices.announce(standing, held)
            self._outbox.save_standing(key, receiver, after, now)
            self._enqueue(receiver, notice, now)
            if isinstance(held, Incident) and outages.is_outage(held):
                self._outages.begin(held, receiver)
        elif stays_firing(held):
            self._outbox.save_standing(key, receiver, replace(standing, wait_until=0), now, due_at)
        else:
            self._close(key, receiver, replace(standing, held=None), held, now)

    def _cause_of(self, alarm: VerdictChange, receiver: str) -> VerdictChange:
        """A run that loops on a dead tool for long enough stalls too, which is no further news."""
        if alarm.to != "stalled":
            return alarm
        loop = self._outbox.standings(Key(alarm.run_id, "loop", "")).get(receiver, AlertState())
        return loop.held or loop.firing or alarm

    def _close(
        self, key: Key, receiver: str, standing: AlertState, change: VerdictChange, now: float
    ) -> None:
        after, notice = notices.close(standing, change)
        self._outbox.save_standing(key, receiver, after, now, after.wait_until if after.held else None)
        kind, told, is_resolved = self._routes.receiver[receiver], standing.told, change.to == "resolved"
        if told and is_resolved and isinstance(kind, PagerDuty):  # where even a `once` stays open
            notice = Notice("resolved", change, told)
        if notice and told:
            is_muted = (standing.muted and is_resolved) or self.muting.covering(told, now)
            if kind.keeps_paging or not is_muted:
                self._enqueue(receiver, notice, now)

    def _enqueue(self, receiver: str, notice: Notice, now: float) -> None:
        if not isinstance(self._routes.receiver[receiver], PagerDuty):
            self._outbox.enqueue(receiver, notice, now)
            return
        # Its rate limit makes a storm last minutes, which an incident should not wait out.
        ahead, change, before = isinstance(notice.alert, Incident), notice.change, notice.closes
        if notice.opens and before and SEVERITY_RANK[change.severity] > SEVERITY_RANK[before.severity]:
            # A trigger that joins an open alert pages nobody.
            self._outbox.enqueue(receiver, Notice("changed", change, before), now, ahead=ahead)
        self._outbox.enqueue(receiver, notice, now, ahead=ahead)
