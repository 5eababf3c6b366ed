"""Writes the tables of runs, alarms and incidents, in the transaction of the records that they come from."""

import heapq
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from math import inf
from typing import Any, NamedTuple

import msgspec

from runvitals.events import Action, ModelCall, Order, Resolution, RunStarted
from runvitals.streams.log import Arrival
from runvitals.streams.log.mutes import Mute, Mutes
from runvitals.streams.storage import actions, incidents
from runvitals.streams.storage.runs import EVERY_RUN, describe_mute, find_run, summaries
from runvitals.streams.storage.store import PlacedVerdict, Store, StoredVerdict, stored_arrival
from runvitals.streams.storage.summary import (
    GROUPS,
    MAX_FINDINGS,
    MAX_TOOLS,
    CurrentVerdict,
    Group,
    RunSummary,
    worst_first,
)
from runvitals.streams.storage.terms import (
    LOOP,
    Term,
    Where,
    alarm_terms,
    encode,
    identity_terms,
    marks_of,
)
from runvitals.tables.run import Run
from runvitals.tables.story import loop_so_far, not_judged
from runvitals.verdicts import Incident, IncidentUpdate

MAX_RUNS_IN_MEMORY = 100_000
_BATCH = 5000

_pack = msgspec.msgpack.Encoder().encode


class Added(NamedTuple):
    """By one transaction."""

    verdicts: list[StoredVerdict]
    arrivals: list[Arrival]
    tokens: list[tuple[str | None, int, float]]
    """Each call's agent, tokens and time."""
    updates: list[IncidentUpdate]


class Indexer:
    """Call its methods inside `transaction`. Events, verdicts and states may each run ahead of the others."""

    def __init__(self, store: Store) -> None:
        self.store, self._db = store, store.db
        self._numbers = count(self._db.execute("SELECT ifnull(max(number), 0) + 1 FROM runs").fetchone()[0])
        self._start_over()
        if not store.is_indexed():
            self._index_history()

    def _start_over(self) -> None:
        self._recent: dict[str, RunSummary] = {}
        self._changed: dict[str, RunSummary] = {}
        self._restated: set[str] = set()
        self._counts = defaultdict[Group, Counter[Term]](Counter)
        self._started_at: dict[str, float] = {}
        mutes, self.mutes = self.store.mutes(), Mutes()
        for mute in mutes:
            self.mutes.add(mute)

    @contextmanager
    def transaction(self) -> Iterator[Added]:
        self.added = Added([], [], [], [])
        try:
            with self._db:
                yield self.added
                self._save()
        except sqlite3.Error:
            self._start_over()
            raise

    def add(self, items: Sequence[Arrival | PlacedVerdict]) -> None:
        """Stores the verdicts, and notes them and the events in their order. None may be a repeat."""
        verdicts = [item for item in items if not isinstance(item, Arrival)]
        added = self.store.add_verdicts(verdicts) if verdicts else []
        self.added.verdicts.extend(added)
        stored = iter(added)
        for item in items:
            if isinstance(item, Arrival):
                self._note_event(item)
            else:
                self._note_verdict(next(stored))

    def add_updates(self, updates: Sequence[IncidentUpdate]) -> None:
        self.added.updates.extend(updates)
        incidents.note_updates(self.store, updates)

    def _note_event(self, arrival: Arrival) -> None:
        event, at = arrival
        self.added.arrivals.append(arrival)
        if type(event) is RunStarted:
            run = self._change(self._run(event.run_id, at))
            if (lacking := run.note_start(event, at)) is not None:
                self._fill_in_alarms(run, lacking)
            self._started_at[event.agent or ""] = at
        elif type(event) is Action or type(event) is ModelCall:
            run = self._recent.get(event.run_id) or self._run(event.run_id, at)
            if type(event) is Action and event.tool not in run.tools and len(run.tools) < MAX_TOOLS:
                self._change(run).tools.append(event.tool)
            if tokens := event.tokens:
                self.added.tokens.append((run.identity.agent, tokens, at))
        elif type(event) is Resolution or type(event) is Order:
            actions.note_event(self.store, arrival)

    def _note_verdict(self, stored: StoredVerdict) -> None:
        change, at = stored.change, stored.observed_at
        if isinstance(change, Incident):
            self._save()  # its members are looked for among the rows
            incidents.note_record(self.store, stored, self.mutes)
        else:
            run = self._changed.get(change.run_id) or self._change(self._run(change.run_id, at))
            if (lacking := run.note_identity(change, at)) is not None:
                self._fill_in_alarms(run, lacking)
            self._note_alarm(run, stored)
        if change.to == "resolved":
            self.set_mutes(self.mutes.ended_by(change, stored.late_s), now=inf)

    def _note_alarm(self, run: RunSummary, stored: StoredVerdict) -> None:
        change, at, loop_before = stored.change, stored.observed_at, run.loop
        over, is_raised = run.note_verdict(stored)
        loop = run.follow_loop(stored) if change.check == "loop" else run.loop
        for position in (*over, loop_before) if loop_before and loop != loop_before else over:
            self._db.execute("UPDATE alarms SET last_at = min(last_at, ?) WHERE position = ?", (at, position))
        if is_raised:
            findings, terms = alarm_terms(change), identity_terms(change.agent, change.labels)
            run.findings = list(dict.fromkeys(run.findings + findings))[:MAX_FINDINGS]
            said = encode(terms), encode(findings), change.policy
            self._db.execute(
                "INSERT INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                (stored.position, run.number, *said, at, inf, loop == stored.position),
            )
        if loop and change.check == "loop":
            self._set_cost(run, loop, change.evidence, at, tells_of_it=LOOP in (change.previous, change.to))
        if change.check == "loop" and change.to == "uncertain":
            run.unjudged = run.unjudged or 0
        elif (change.seq == 1 and run.not_judged) or (change.check == "loop" and change.to == "ended"):
            self._note_unjudged(run, run.unjudged, bool(change.evidence.get("not_judged")), at)
        if run.needs_its_state:
            self._restated.add(run.run_id)

    def _fill_in_alarms(self, run: RunSummary, lacking: list[Term]) -> None:
        if run.findings:
            self._db.execute(
                "UPDATE alarms SET terms = ? WHERE run = ? AND position >= ? AND terms = ?",
                (encode(run.identity.terms), run.number, run.life_from, encode(lacking)),
            )

    def note_new_states(self, run_ids: Iterable[str]) -> None:
        """Of runs whose states have just been stored."""
        self._restated.update(run_ids)

    def note_state(self, state: Run | None) -> None:
        """It counts only if the run's last verdict is the last that is known here."""
        run = state and self._find(state.run_id)
        if state and run and run.needs_its_state and run.seq == state.seq:
            self._restated.discard(run.run_id)
            if run.loop and (figures := loop_so_far(state)):
                self._set_cost(run, run.loop, figures, state.clock.arrived_at)
            if run.unjudged is not None:
                calls = state.task.unjudged + state.task.lives.unjudged
                self._note_unjudged(run, calls, bool(not_judged(state)), state.clock.arrived_at)

    def _note_unjudged(self, run: RunSummary, calls: int | None, is_not_judged: bool, at: float) -> None:
        if (calls, is_not_judged) != (run.unjudged, run.not_judged):
            now, before = calls or 0, run.unjudged or 0
            more = now - before if now >= before else now  # a forgotten run's id has returned
            self._change(run).unjudged, run.not_judged = calls, is_not_judged
            self._db.execute(
                "INSERT INTO blind_agents VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
                " SET unjudged_calls = unjudged_calls + excluded.unjudged_calls,"
                " at = ifnull(excluded.at, at), run_id = ifnull(excluded.run_id, run_id)",
                (run.identity.agent or "", more, *((at, run.run_id) if is_not_judged else (None, None))),
            )

    def _set_cost(
        self, run: RunSummary, loop: int, figures: Mapping[str, Any], at: float, *, tells_of_it: bool = False
    ) -> None:
        """A later figure is of the whole loop. One that is covered counts as lasting while it spends."""
        tokens, usd = (figures.get(f"{unit}_since_evidence") for unit in ("tokens", "usd"))
        self._db.execute(
            "UPDATE alarms SET tokens = ifnull(:tokens, tokens), usd = ifnull(:usd, usd), last_at = :at"
            " WHERE position = :loop"
            " AND (:told OR ifnull(:tokens, tokens) IS NOT tokens OR ifnull(:usd, usd) IS NOT usd)",
            {
                "tokens": float(tokens) if isinstance(tokens, int | float) else None,
                "usd": usd if isinstance(usd, int | float) else None,
                "at": inf if run.loop_verdict == LOOP else at,
                "loop": loop,
                "told": tells_of_it,
            },
        )

    def set_mutes(self, mutes: Iterable[Mute], now: float) -> None:
        """Those whose time is up by `now` end the mute with their key."""
        reach_further = False
        for mute in mutes:
            (self.mutes.add if mute.until > now else self.mutes.discard)(mute)
            self.store.set_mute(mute.key, mute if mute.until > now else None)
            reach_further |= not mute.run_id
            if mute.run_id and (run := self._find(mute.run_id)):
                self._change(run)
        if reach_further:
            incidents.follow_mutes(self.store, self.mutes)
            for run in summaries(self.store, Where("rank <= ?", GROUPS.index("muted"))):
                self._change(self._recent.setdefault(run.run_id, run))

    def end_expired_mutes(self, now: float) -> None:
        self.set_mutes(self.mutes.expired(now), now)

    def _find(self, run_id: str) -> RunSummary | None:
        run = self._recent.get(run_id)
        if run is None and (run := find_run(self.store, run_id)):
            self._recent[run_id] = run
        return run

    def _run(self, run_id: str, at: float) -> RunSummary:
        run = self._find(run_id)
        if run is None:
            run = self._recent[run_id] = self._change(RunSummary(next(self._numbers), run_id, changed_at=at))
        return run

    def _change(self, run: RunSummary) -> RunSummary:
        """Call it before the change."""
        if run.run_id not in self._changed:
            self._changed[run.run_id] = run
            if run.first_at is not None:
                self._counts[run.group].subtract([EVERY_RUN, *run.terms()])
        return run

    def _save(self) -> None:
        for run in map(self._find, list(self._restated)):
            if run and run.needs_its_state:
                self.note_state(self.store.saved_run(run.run_id))
        if self._changed:
            self._save_runs(list(self._changed.values()))
        self._save_counts()
        if len(self._recent) > MAX_RUNS_IN_MEMORY:
            self._recent.clear()
        self._changed, self._restated = {}, set()

    def _save_runs(self, runs: list[RunSummary]) -> None:
        rows, stints, changes = [], [], defaultdict[Group, list[Term]](list)
        for run in runs:
            run.standing.sort(key=worst_first)
            terms, alarms = run.terms(), run.alarms
            self._place(run, alarms)
            rank = -1 if run.first_at is None else GROUPS.index(run.group)
            found_by = run.parent_run_id or "", run.chain or "", marks_of(terms), encode(terms)
            since = run.since if alarms else run.changed_at
            rows.append(
                (
                    run.number,
                    run.run_id,
                    rank,
                    since,
                    *found_by,
                    run.words(terms, alarms),
                    bytearray(_pack(run)),
                )
            )
            if run.first_at is not None:
                changes[run.group] += (EVERY_RUN, *terms)
                for place, stint in enumerate(run.stints):
                    last_at = stint.last_at if run.ended or stint is not run.stints[-1] else inf
                    stints.append((run.number, place, encode(stint.terms), stint.first_at, last_at))
            if run.group == "ended":
                del self._recent[run.run_id]
        for group, terms in changes.items():
            self._counts[group].update(terms)
        row = "(?, ?, nullif(?, -1), ?, nullif(?, ''), nullif(?, ''), ?, ?, ?, ?)"
        self.store.insert("OR REPLACE INTO runs", row, rows)
        self.store.insert("OR REPLACE INTO stints", "(?, ?, ?, ?, ?)", stints)

    def _place(self, run: RunSummary, alarms: list[CurrentVerdict]) -> None:
        """Sets its mute and its group, which is that of its worst alarm that no mute covers."""
        run.group, run.mute = "ended" if run.ended else "running", None
        if alarms:
            positions = [alarm.position for alarm in alarms]
            records = self.store.verdicts_at(positions) if self.mutes.may_cover(run.run_id) else []
            covers = {one.position: found[0] for one in records if (found := self.mutes.covering(one.change))}
            for alarm in alarms:
                alarm.mute = describe_mute(covers[alarm.position]) if alarm.position in covers else None
            if heard := [alarm for alarm in alarms if not alarm.mute]:
                run.group = "critical" if heard[0].severity == "critical" else "warning"
            else:
                run.group, run.mute = "muted", alarms[0].mute
        if own := self.mutes.of_run(run.run_id):
            run.mute = describe_mute(own[0])

    def _save_counts(self) -> None:
        counts = (
            (term, group, by) for group, terms in self._counts.items() for term, by in terms.items() if by
        )
        if changes := [(encode(term), GROUPS.index(group), by) for term, group, by in counts]:
            add = "INSERT INTO term_counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            self._db.executemany(f"{add} SET runs = runs + excluded.runs", changes)
        if self._started_at:
            self._db.executemany(
                "INSERT INTO agents VALUES (?, ?)"
                " ON CONFLICT DO UPDATE SET started_at = max(started_at, excluded.started_at)",
                self._started_at.items(),
            )
        self._counts.clear()
        self._started_at.clear()

    def forget(self, run: RunSummary) -> None:
        self._change(run)
        del self._changed[run.run_id]
        self._recent.pop(run.run_id, None)
        for table, column in (("runs", "number"), ("stints", "run"), ("alarms", "run")):
            self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", (run.number,))

    def _index_history(self) -> None:
        """Of a store that an earlier version filled. A crash on the way leaves it to be done again."""
        events = self._db.execute(
            "SELECT body, observed_at FROM events WHERE +type IN ('run_started', 'action', 'resolution')"
            " ORDER BY position"
        )
        logs: list[Iterable[Arrival | StoredVerdict]] = [
            (stored_arrival(*row) for row in events),
            self.store.all_verdicts(),
        ]
        with self.transaction():
            for item in heapq.merge(*logs, key=lambda item: item.observed_at):
                if isinstance(item, Arrival):
                    self._note_event(item)
                else:
                    self._note_verdict(item)
                if len(self._changed) + len(self.added.arrivals) >= _BATCH:
                    self._save()
                    self.added = Added([], [], [], [])
            self._save()
            incidents.find_members_of_old_episodes(self.store)
            self._db.execute("UPDATE store SET is_indexed = 1")
