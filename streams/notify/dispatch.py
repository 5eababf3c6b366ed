"""Gathers the facts for each decision, and writes its result to the outbox. It is handed the time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import inf

from msgspec.structs import asdict, replace

from runvitals.streams.log.lateness import Judged
from runvitals.streams.log.mutes import Mute, Mutes
from runvitals.streams.notify import deciding, log
from runvitals.streams.notify.deciding import Cause, Facts, News, Reason, decide, ends_its_run, suspects
from runvitals.streams.notify.notices import EXPLAINING, Alert, AlertKey, Notice, evidence_text, stays_firing
from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.times import format_duration, parse_time
from runvitals.verdicts import Incident, IncidentUpdate, VerdictChange

# A new notifier reads the verdicts of days past. Of those, it tells only what still stands
# once none has come for this long. After any start, it also lets the topics be read first.
BACKLOG_SETTLING_S = 5
# A resolution ends the mute at its first record, and its other records must come before anything is told.
UNMUTE_SETTLING_S = 2
# A run whose state was lost never sends the `expired` record that would close its alerts.
LONGEST_ALERT_S = 30 * 86_400
CHANGES_PER_TRANSACTION = 500  # the outbox is written on the event loop, so only for a moment
_HISTORY_LOG_PERIOD_S = 600


class Dispatcher:
    """Call each method within a transaction of the outbox, and again if that fails."""

    def __init__(self, routes: Routes, outbox: Outbox, now: float) -> None:
        self.suppressed = Counter(history=0, backlog=0, muted=0, incident=0)
        """Routed verdict changes that were not told at once, by reason."""
        self.mutes = Mutes()
        """They are read again at each start. Only the fact that a resolution has ended one is stored."""
        self._routes = routes
        self._outbox = outbox
        self._heard_checks = {name: routes.checks_heard_by(name) for name in routes.receiver}
        self._backlog_settles_at = now + BACKLOG_SETTLING_S
        self._history_logged_at = -inf

    def accept(self, judged: Iterable[Judged], positions: Mapping[str, int], now: float) -> None:
        """The notices and the position are saved together, so a crash neither skips nor doubles one."""
        for change, late_s in judged:
            if self._outbox.first_sight(change.id):
                self._apply(change, late_s, now)
        self._outbox.save_positions(positions)

    def reach_teams(self, updates: Iterable[IncidentUpdate], now: float) -> list[IncidentUpdate]:
        """An outage names one run, but goes wherever any of its runs would have sent it.

        Returns the updates of outages that are not known to be open, as their record may be yet to come.
        """
        unknown, outage_of = [], cache(self._outbox.open_outage)
        for update in updates:
            outage = outage_of(update.group)
            if not isinstance(outage, Incident) or update.incident not in (outage.id, ""):
                unknown.append(update)
                continue
            key = AlertKey.of(outage)
            for name in update.names:
                theirs = replace(outage, **asdict(name), reason=update.reason, evidence=update.evidence)
                unaware = self._routes.receivers_of(theirs) - {one for _, one in self._outbox.alerts_at(key)}
                self._follow_cause(theirs, unaware, set(), now)
                for receiver in unaware:
                    self._decide(key, receiver, Alert(), News(theirs, 0, True, is_backlog=False), now)
        return unknown

    def release_held(self, now: float) -> bool:
        """Announce the trouble that has outlasted whatever held it. Returns whether more may be due."""
        due = {} if now < self._backlog_settles_at else self._outbox.due(now, CHANGES_PER_TRANSACTION)
        for (key, receiver), alert in due.items():
            self._decide(key, receiver, alert, None, now)
        return len(due) == CHANGES_PER_TRANSACTION

    def enforce(self, added: Sequence[Mute], now: float) -> None:
        """What new `mutes` do to alerts that are already out, or on their way."""
        run_ids = {mute.run_id for mute in added} if all(mute.run_id for mute in added) else {None}
        for run_id in run_ids:
            self._outbox.hasten(now + UNMUTE_SETTLING_S, run_id)  # each may lift or shorten an earlier one
        if not any(mute.until > now for mute in added):
            return

        def is_unwanted(receiver: str, notice: Notice) -> bool:
            stops_paging = self._routes.receiver[receiver].keeps_paging and not notice.opens
            return not stops_paging and bool(self._mutes_over(notice.trouble, now))

        for receiver, notice in self._outbox.recall(is_unwanted):
            if notice.opens:
                key = AlertKey.of(notice.change)
                self._decide(key, receiver, self._outbox.alert(key, receiver), notice, now)
        for run_id in run_ids:
            alerts = self._outbox.alerts_of_run(run_id) if run_id else self._outbox.alerts_firing()
            for (key, receiver), alert in alerts.items():
                if alert.firing and self._mutes_over(alert.firing, now):
                    self._decide(key, receiver, alert, None, now)

    def expire_forgotten(self, now: float) -> None:
        for (key, receiver), alert in self._outbox.alerts_unchanged_since(now - LONGEST_ALERT_S).items():
            self._outbox.save_alert(key, receiver, Alert(), now)
            if firing := alert.firing:
                self._enqueue(receiver, Notice("expired", firing, firing), now)
        self._outbox.forget(causes_before=now - LONGEST_ALERT_S, mutes_before=now)
        for mute in self.mutes.expired(now):
            self.mutes.discard(mute)
        self._outbox.hasten(now)  # the mutes, too, may have changed while no notifier ran

    def _apply(self, change: VerdictChange, late_s: float, now: float) -> None:
        own = AlertKey.of(change)
        wanting = set() if change.to in ("expired", "resolved") else self._routes.receivers_of(change)
        alerts = (
            self._outbox.alerts_of_run(own.run_id) if ends_its_run(change) else self._outbox.alerts_at(own)
        )
        is_backlog = parse_time(change.at) < self._outbox.created_at - self._routes.max_late_s
        if is_backlog and late_s <= self._routes.max_late_s:
            self._backlog_settles_at = now + BACKLOG_SETTLING_S
        if isinstance(change, Incident) and change.check == "tool":
            self._outbox.set_open_outage(change.group, change if stays_firing(change) else None)
        if isinstance(change, Incident) and change.check in EXPLAINING.values():
            self._follow_cause(change, wanting, {receiver for _, receiver in alerts}, now)
        reasons = set()
        alerts = {(own, receiver): Alert() for receiver in wanting} | alerts
        for (key, receiver), alert in sorted(alerts.items(), key=lambda entry: entry[0][0] != own):
            reason = self._decide(
                key, receiver, alert, News(change, late_s, receiver in wanting, is_backlog), now
            )
            reasons |= {reason} if key == own else set()
        self.suppressed.update(reasons & {"history", "backlog", "muted"})
        if "history" in reasons:
            self._log_history(change, late_s, now)
        for mute in self.mutes.ended_by(change, late_s):
            self._outbox.end_mute(mute)
            self._outbox.hasten(now + UNMUTE_SETTLING_S, own.run_id)

    def _decide(
        self, key: AlertKey, receiver: str, alert: Alert, news: News | Notice | None, now: float
    ) -> Reason:
        decision = decide(alert, news, self._facts(key, receiver, alert, news, now))
        log.debug("%s: %s: %s", receiver, key, decision.reason)
        if decision.reason != "no_news":
            self._outbox.save_alert(key, receiver, decision.alert, now, decision.due_at)
        for notice in decision.notices:
            self._enqueue(receiver, notice, now)
        self.suppressed["incident"] += decision.reason == "incident" and alert.wait_until > 0
        return decision.reason

    def _facts(self, key: AlertKey, name: str, alert: Alert, news: News | Notice | None, now: float) -> Facts:
        changes = [change for change in (alert.told, alert.held, news and news.change) if change]
        loop = None
        if any(change.to == "stalled" for change in changes):
            loop_alert = self._outbox.alert(AlertKey(key.run_id, "loop", ""), name)
            loop = loop_alert.held or loop_alert.firing
        groups = {group for change in (*changes, loop) if change for group in suspects(change).items()}
        return Facts(
            now,
            key,
            self._routes.receiver[name],
            self._routes.max_late_s,
            heard_checks=self._heard_checks[name],
            mutes=[mute for change in changes for mute in self._mutes_over(change, now)],
            causes=[cause for group in groups for cause in self._outbox.causes(*group, name)],
            loop=loop,
        )

    def _mutes_over(self, change: VerdictChange, now: float) -> list[Mute]:
        covering = self.mutes.covering(change)
        return [mute for mute in covering if mute.until > now and not self._outbox.has_ended(mute)]

    def _enqueue(self, name: str, notice: Notice, now: float) -> None:
        receiver = self._routes.receiver[name]
        ahead = receiver.takes_incidents_first and isinstance(notice.trouble, Incident)
        for part in receiver.split(notice):
            self._outbox.enqueue(name, part, now, ahead=ahead)
        if notice.opens:
            self._begin_cause(notice.change, name)

    def _follow_cause(self, change: Incident, wanting: set[str], knowing: set[str], now: float) -> None:
        for receiver in knowing - wanting if stays_firing(change) else knowing:
            self._outbox.end_cause(
                change.check, change.group, receiver, parse_time(change.at), now + deciding.RECOVERY_S
            )
            self._outbox.hasten(now + deciding.RECOVERY_S)
        # A muted incident still explains alarms, unless it is muted only for the sake of its first run:
        # then other agents' alarms are all that would tell of it.
        mutes = self._mutes_over(change, now)
        if not mutes or not all(mute.agent or mute.labels for mute in mutes):
            for receiver in wanting:
                self._begin_cause(change, receiver)

    def _begin_cause(self, change: VerdictChange, receiver: str) -> None:
        if isinstance(change, Incident) and change.to in EXPLAINING and stays_firing(change):
            began_at = parse_time(evidence_text(change, "since") or change.at)
            agent = evidence_text(change, "agent")
            self._outbox.begin_cause(Cause(change.check, change.group, agent, began_at, inf, inf), receiver)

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
