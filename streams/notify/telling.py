"""Whether and when one receiver hears of one alert."""

from collections import Counter

from msgspec.structs import replace

from runvitals.streams.notify import notices, outages
from runvitals.streams.notify.muting import Muting
from runvitals.streams.notify.notices import AlertState, Notice, stays_firing
from runvitals.streams.notify.outbox import Key, Outbox
from runvitals.streams.notify.routes import PagerDuty, Routes
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange


class Teller:
    def __init__(
        self, routes: Routes, outbox: Outbox, muting: Muting, known: outages.Outages, suppressed: Counter[str]
    ) -> None:
        self._routes = routes
        self._outbox = outbox
        self._muting = muting
        self._outages = known
        self._suppressed = suppressed
        self._await_outages = routes.receivers_of_outages()

    def hold(self, key: Key, receiver: str, standing: AlertState, change: VerdictChange, now: float) -> None:
        """Leave it for the next review."""
        self._outbox.save_standing(key, receiver, self._holding(standing, change, receiver, now), now, now)

    def offer(self, key: Key, receiver: str, standing: AlertState, change: VerdictChange, now: float) -> None:
        if standing.held and not stays_firing(standing.held) and standing.held.to != change.to:
            # A waiting `once` has to make room, and would otherwise be lost.
            self.review(key, receiver, replace(standing, wait_until=0), now)
            standing = self._outbox.standings(key).get(receiver, AlertState())
        self.review(key, receiver, self._holding(standing, change, receiver, now), now)

    def review(self, key: Key, receiver: str, standing: AlertState, now: float) -> None:
        """Tell what is held, drop it, or say when to look again."""
        held, firing = standing.held, standing.firing
        told_muted_until = self._muting.muted_until(firing, now) if firing else 0
        standing = replace(standing, muted=bool(told_muted_until))
        if held is None:
            self._outbox.save_standing(key, receiver, standing, now, told_muted_until or None)
            return
        if standing.wait_until > now:
            self._outbox.save_standing(key, receiver, standing, now, standing.wait_until)
            return
        explained_until = self._outages.held_until(self._cause_of(held, receiver), receiver)
        self._suppressed["incident"] += bool(standing.wait_until and explained_until > now)
        due_at = max(explained_until, self._muting.muted_until(held, now))
        if due_at <= now:
            after, notice = notices.announce(standing, held)
            self._outbox.save_standing(key, receiver, after, now)
            self.enqueue(receiver, notice, now)
            if isinstance(held, Incident) and outages.is_outage(held):
                self._outages.begin(held, receiver)
        elif stays_firing(held):
            self._outbox.save_standing(key, receiver, replace(standing, wait_until=0), now, due_at)
        else:
            self.close(key, receiver, replace(standing, held=None), held, now)

    def close(self, key: Key, receiver: str, standing: AlertState, change: VerdictChange, now: float) -> None:
        after, notice = notices.close(standing, change)
        self._outbox.save_standing(key, receiver, after, now, after.wait_until if after.held else None)
        kind, told, is_resolved = self._routes.receiver[receiver], standing.told, change.to == "resolved"
        if told and is_resolved and isinstance(kind, PagerDuty):  # where even a `once` stays open
            notice = Notice("resolved", change, told)
        if notice and told:
            is_muted = (standing.muted and is_resolved) or self._muting.covering(told, now)
            if kind.keeps_paging or not is_muted:
                self.enqueue(receiver, notice, now)

    def enqueue(self, receiver: str, notice: Notice, now: float) -> None:
        if not isinstance(self._routes.receiver[receiver], PagerDuty):
            self._outbox.enqueue(receiver, notice, now)
            return
        # Its rate limit makes a storm last minutes, which an incident should not wait out.
        ahead, change, before = isinstance(notice.alert, Incident), notice.change, notice.closes
        if notice.opens and before and SEVERITY_RANK[change.severity] > SEVERITY_RANK[before.severity]:
            # A trigger that joins an open alert pages nobody.
            self._outbox.enqueue(receiver, Notice("changed", change, before), now, ahead=ahead)
        self._outbox.enqueue(receiver, notice, now, ahead=ahead)

    def _holding(self, standing: AlertState, change: VerdictChange, receiver: str, now: float) -> AlertState:
        if receiver not in self._await_outages or outages.failed_tool(change) is None:
            return replace(standing, held=change, wait_until=0)
        is_waiting = standing.held and standing.wait_until > now
        return replace(
            standing, held=change, wait_until=standing.wait_until if is_waiting else now + outages.WAIT_S
        )

    def _cause_of(self, alarm: VerdictChange, receiver: str) -> VerdictChange:
        """A run that loops on a dead tool for long enough stalls too, which is no further news."""
        if alarm.to != "stalled":
            return alarm
        loop = self._outbox.standings(Key(alarm.run_id, "loop", "")).get(receiver, AlertState())
        return loop.held or loop.firing or alarm
