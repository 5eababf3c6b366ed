"""The mutes in force, and what a new one does to alerts that are already out or on their way."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from runvitals.streams.notify.notices import AlertState, Notice, stays_firing
from runvitals.streams.notify.outbox import Key, Outbox
from runvitals.streams.notify.routes import Routes
from runvitals.streams.records.mutes import Mute, Mutes
from runvitals.verdicts import VerdictChange

# A resolution ends the mute at its first record, and its other records must come before anything is told.
UNMUTE_SETTLING_S = 2


class Muting:
    """Mutes are read again at each start. Only the fact that a resolution has ended one is stored."""

    def __init__(self, routes: Routes, outbox: Outbox) -> None:
        self._routes = routes
        self._outbox = outbox
        self._mutes = Mutes()

    def learn(self, mutes: Sequence[Mute]) -> None:
        for mute in mutes:
            self._mutes.add(mute)

    def covering(self, change: VerdictChange, now: float) -> list[Mute]:
        return [mute for mute in self._mutes.covering(change) if mute.until > now and not self._ended(mute)]

    def muted_until(self, change: VerdictChange, now: float) -> float:
        return max((mute.until for mute in self.covering(change, now)), default=0)

    def end_resolved(self, change: VerdictChange, late_s: float, now: float) -> None:
        for mute in self._mutes.ended_by(change, late_s):
            if mute.until > now:
                self._outbox.db.execute("REPLACE INTO ended_mutes VALUES (?, ?)", (mute.key, mute.until))
                self._outbox.hasten(now + UNMUTE_SETTLING_S, Key.of(change).run_id)

    def forget_ended(self, now: float) -> None:
        self._outbox.db.execute("DELETE FROM ended_mutes WHERE until <= ?", (now,))
        for mute in self._mutes.expired(now):
            self._mutes.discard(mute)

    def enforce(self, mutes: Sequence[Mute], now: float) -> None:
        """Call it once they have been learnt."""
        run_ids = {mute.run_id for mute in mutes}
        for run_id in {None} if None in run_ids else run_ids:
            self._outbox.hasten(now + UNMUTE_SETTLING_S, run_id)  # each may lift or shorten an earlier one
        if not any(mute.until > now for mute in mutes):
            return
        for receiver, notice in self._outbox.recall(partial(self._is_unwanted, now=now)):
            if notice.opens:
                self._unsay(receiver, notice, now)
        keys = self._outbox.keys_firing() if None in run_ids else []
        for key in keys or [key for run_id in run_ids if run_id for key in self._outbox.keys_of(run_id)]:
            for receiver, standing in self._outbox.standings(key).items():
                self._silence(key, receiver, standing, now)

    def _ended(self, mute: Mute) -> bool:
        query = "SELECT * FROM ended_mutes WHERE (key, until) = (?, ?)"
        return self._outbox.db.execute(query, (mute.key, mute.until)).fetchone() is not None

    def _is_unwanted(self, receiver: str, notice: Notice, now: float) -> bool:
        stops_paging = self._routes.receiver[receiver].keeps_paging and not notice.opens
        return not stops_paging and bool(self.covering(notice.alert, now))

    def _unsay(self, receiver: str, notice: Notice, now: float) -> None:
        """The notice never went, so the receiver still knows only what came before it."""
        key, before, opened = Key.of(notice.change), notice.closes, notice.change
        standing = self._outbox.standings(key).get(receiver, AlertState())
        is_latest = standing.told is not None and standing.told.id == opened.id
        if self._routes.receiver[receiver].keeps_paging:
            # Its request may be under way, so `_silence` takes the alert back all the same.
            if before:
                self._outbox.enqueue(receiver, Notice("muted", before, before), now)
        elif is_latest:
            held = standing.held or (opened if stays_firing(opened) else None)
            due_at = self._due_at(standing, opened, now)
            self._outbox.save_standing(key, receiver, replace(standing, told=before, held=held), now, due_at)

    def _silence(self, key: Key, receiver: str, standing: AlertState, now: float) -> None:
        firing = standing.firing
        if firing is None or not self.covering(firing, now):
            return
        due_at = self._due_at(standing, firing, now)
        if self._routes.receiver[receiver].keeps_paging:
            self._outbox.enqueue(receiver, Notice("muted", firing, firing), now)
            standing = replace(standing, told=None, held=standing.held or firing)
        self._outbox.save_standing(key, receiver, replace(standing, muted=True), now, due_at)

    def _due_at(self, standing: AlertState, covered: VerdictChange, now: float) -> float:
        """Other trouble that was held already may not be covered."""
        return now + UNMUTE_SETTLING_S if standing.held else self.muted_until(covered, now)
