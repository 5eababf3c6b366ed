"""The tables of incidents: each spell of a group's trouble, its present figures, and the runs under it."""

from collections import Counter
from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

import msgspec

from runvitals.streams.links import Templates, fill_links
from runvitals.streams.log.mutes import Mute, Mutes
from runvitals.streams.storage.runs import (
    RunFilter,
    describe_mute,
    describe_runs,
    listed_runs,
    page_of_runs,
    select_runs,
    summaries,
)
from runvitals.streams.storage.store import Store, StoredVerdict
from runvitals.streams.storage.summary import GROUPS, CurrentVerdict, RunSummary
from runvitals.streams.storage.terms import Where
from runvitals.tables.run import Run
from runvitals.times import format_time, parse_time
from runvitals.verdicts import Incident, IncidentUpdate, decode_update, encode_update, needs_a_person

OPEN_STATES = ("critical", "warning", "muted")
_IS_OPEN = f"state IN {OPEN_STATES}"
_ENDS = (None, "cleared", "resolved", "expired")

IncidentKey = tuple[str, str]
"""Its check and its group."""


class Records(msgspec.Struct):
    """An incident's `body`."""

    latest: Incident
    alarm: Incident
    """The record that last raised it. It is `latest` while the incident is open."""
    mute: dict[str, Any] | None = None


class Episode(NamedTuple):
    id: str
    state: str
    position: int
    observed_at: float
    records: Records

    @property
    def key(self) -> IncidentKey:
        return self.records.latest.check, self.records.latest.group

    def explains(self, alarm: CurrentVerdict) -> bool:
        """Of an alarm of one of its runs."""
        raised = self.records.alarm
        is_its_kind = alarm.tool == raised.group if raised.check == "tool" else raised.to == "respawning"
        return bool(is_its_kind) and alarm.check in ("loop", "stop")


_decode = msgspec.msgpack.Decoder(Records).decode


def _episodes(store: Store, where: Where, order: str = "", limit: int = -1) -> list[Episode]:
    query = f"SELECT episode, state, position, observed_at, body FROM incidents WHERE {where.sql}"
    rows = store.db.execute(f"{query} ORDER BY {order} position DESC LIMIT ?", (*where.values, limit))
    return [Episode._make((*columns, _decode(body))) for *columns, body in rows]


def find_episode(store: Store, key: IncidentKey, episode: str | None = None) -> Episode | None:
    """The latest, unless one is named."""
    where = Where('"check" = ? AND name = ? AND episode = ifnull(?, episode)', *key, episode)
    return next(iter(_episodes(store, where, limit=1)), None)


def open_episodes(store: Store, of_run: str | None = None) -> list[Episode]:
    """The worst first, and the muted last."""
    where = Where(_IS_OPEN)
    if of_run is not None:
        where = Where(f"+{_IS_OPEN} AND episode IN (SELECT episode FROM members WHERE run_id = ?)", of_run)
    return _episodes(store, where, "state = 'muted', state != 'critical',")


def closed_episodes(store: Store, limit: int) -> list[Episode]:
    return _episodes(store, Where("state = 'closed'"), limit=limit)


def count_episodes(store: Store, states: tuple[str, ...] = OPEN_STATES) -> Counter[tuple[str, str]]:
    """By check and state."""
    query = 'SELECT "check", count(*) FROM incidents WHERE state = ? GROUP BY 1'
    return Counter({(check, state): n for state in states for check, n in store.db.execute(query, (state,))})


def matching_episodes(store: Store, wanted: RunFilter) -> list[Episode]:
    """The open ones that have a run that matches, or that the words or verdicts name.

    One whose own state is among the groups needs no run in them, as its runs may be muted.
    """
    episodes = open_episodes(store)
    if not (episodes and wanted.narrows):
        return episodes
    where, ranks = wanted.where(), [GROUPS.index(group) for group in wanted.groups]
    query = (
        f"SELECT episode FROM incidents WHERE {_IS_OPEN} AND EXISTS (SELECT 1 FROM members CROSS JOIN runs"
        f" USING (run_id) WHERE members.episode = incidents.episode AND {where.sql}"
        " AND (instr(?, state) OR rank IN (SELECT value FROM json_each(?))))"
    )
    rows = store.db.execute(query, (*where.values, " ".join(wanted.groups), str(ranks)))
    with_runs = {episode for (episode,) in rows}
    return [one for one in episodes if one.id in with_runs or _is_named(one.records.latest, wanted)]


def _is_named(change: Incident, wanted: RunFilter) -> bool:
    own = {("verdict", change.to), ("had", change.to), (change.check, change.group)}
    text = f"{change.severity} {change.to} {change.group} {change.reason}".casefold()
    is_asked_for = bool(wanted.terms or wanted.words)
    return is_asked_for and own >= set(wanted.terms) and all(word in text for word in wanted.words)


def members(store: Store, episode: Episode) -> list[RunSummary]:
    return select_runs(store, RunFilter(episode=episode.id))


def standing_alarms(store: Store) -> list[int]:
    """The positions of the open incidents, then of the alarms of runs that somebody may still wait on."""
    of_runs = (
        alarm.position
        for run in summaries(store, Where("rank <= ?", GROUPS.index("muted")))
        for alarm in run.alarms
        if not (run.ended and alarm.verdict == "deadline_exceeded")
    )
    return [*(episode.position for episode in open_episodes(store)), *sorted(of_runs)]


def mutes_reach(store: Store, mute: Mute) -> tuple[int, int]:
    """How many runs with an alarm, and how many open incidents, it covers now."""
    covered = [one.change for one in store.verdicts_at(standing_alarms(store)) if mute.covers(one.change)]
    of_runs = [change.run_id for change in covered if not isinstance(change, Incident)]
    return len(set(of_runs)), len(covered) - len(of_runs)


def describe_episode(store: Store, episode: Episode, max_runs: int, links: Templates) -> dict[str, Any]:
    """Its records keep the figures of their moment, and its latest update has the present ones."""
    latest, alarm = episode.records.latest, episode.records.alarm
    row = store.db.execute(
        "SELECT at, body, is_over FROM incident_updates WHERE episode = ?", (episode.id,)
    ).fetchone()
    update = decode_update(row[1]) if row else None
    root = update and update.root
    if row and row[0] < parse_time(alarm.at):
        update = None
    at_its_end = {name: value for name, value in latest.evidence.items() if value != alarm.evidence.get(name)}
    has_outlasted = row and row[0] > parse_time(latest.at)  # a resolution
    evidence = alarm.evidence | at_its_end | (update.evidence if update else {})
    evidence |= {} if has_outlasted else at_its_end
    page = page_of_runs(store, RunFilter(episode=episode.id), max_runs)
    runs = [*listed_runs(store, [root] if root else []), *(run for run in page.runs if run.run_id != root)]
    shown = [(run, store.saved_run(run.run_id)) for run in runs[:max_runs]]
    described = describe_runs(store, runs[:max_runs])
    copied = ("check", "group", "severity", "at", "next_action", "run_id", "agent", "labels")
    return {name: getattr(latest, name) for name in copied} | {
        "id": f"{latest.check}:{latest.group}",
        "episode": episode.id,
        "verdict": latest.to,
        "raised_as": alarm.to,
        "state": episode.state,
        "since": format_time(episode.observed_at),
        "reason": update.reason if update and episode.state != "closed" else latest.reason,
        "evidence": evidence,
        "mute": episode.records.mute,
        "goes_on": latest.to == "resolved"
        and bool(row)
        and not row[2]
        and find_episode(store, episode.key) == episode,
        "remote": any(state and state.identity.remote and not run.ended for run, state in shown),
        "root": root,
        "links": [{"name": name, "url": url} for name, url in fill_links(links, alarm).items()],
        "runs": [run | {"spend": _spend_of(state)} for run, (_, state) in zip(described, shown, strict=True)],
        "total_runs": sum(page.counts.values()),
    }


def _spend_of(state: Run | None) -> dict[str, float | None] | None:
    if not (state and (state.task.tokens or state.task.usd)):
        return None
    return {"tokens": state.task.tokens or None, "usd": state.task.usd or None}


def note_record(store: Store, stored: StoredVerdict, mutes: Mutes) -> None:
    change = stored.change
    assert isinstance(change, Incident)
    earlier = find_episode(store, (change.check, change.group))
    episode = Episode(change.id, "", stored.position, stored.observed_at, Records(change, change))
    if earlier and change.previous not in _ENDS:
        episode = episode._replace(id=earlier.id)
        episode.records.alarm = earlier.records.alarm if change.to in _ENDS else change
    elif earlier:  # it may lack its end, if its group's state was lost
        store.db.execute("UPDATE incidents SET state = 'closed' WHERE episode = ?", (earlier.id,))
    _save(store, episode, mutes)
    named = change.evidence.get("run_ids")
    _add_members(store, episode.id, [change.run_id, *(named if isinstance(named, list) else ())])
    if change.check in ("chain", "children"):
        _add_members(store, episode.id, [change.group])
    if change.check == "chain":  # the fold remembers only a chain's latest members
        add = "INSERT OR IGNORE INTO members SELECT ?, run_id FROM runs WHERE chain = ?"
        store.db.execute(add, (episode.id, change.group))


def note_updates(store: Store, updates: Iterable[IncidentUpdate]) -> None:
    """One may come before the record that opened its episode."""
    for update in updates:
        latest = None if update.incident else find_episode(store, (update.check, update.group))
        episode = latest.id if latest else update.incident
        if update.is_over:
            store.db.execute("UPDATE incident_updates SET is_over = 1 WHERE episode = ?", (episode,))
        elif episode:
            _add_members(store, episode, [*update.run_ids, update.root] if update.root else update.run_ids)
            figures = encode_update(msgspec.structs.replace(update, run_ids=[], names=[]))
            store.db.execute(
                "INSERT INTO incident_updates VALUES (?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET"
                " at = excluded.at, number = excluded.number, body = excluded.body"
                " WHERE number < excluded.number",
                (episode, update.number, parse_time(update.at), figures),
            )


def follow_mutes(store: Store, mutes: Mutes) -> None:
    for episode in open_episodes(store):
        _save(store, episode, mutes)


def _save(store: Store, episode: Episode, mutes: Mutes) -> None:
    records, latest = episode.records, episode.records.latest
    state = latest.severity if needs_a_person(latest.severity) else "closed"
    covering = [] if state == "closed" else mutes.covering(latest)
    records.mute = describe_mute(covering[0]) if covering else None
    place = "muted" if covering else state, episode.position, episode.observed_at
    store.db.execute(
        "INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)",
        (episode.id, latest.check, latest.group, *place, msgspec.msgpack.encode(records)),
    )


def _add_members(store: Store, episode: str, run_ids: list[Any]) -> None:
    store.db.executemany(
        "INSERT OR IGNORE INTO members VALUES (?, ?)", ((episode, str(one)) for one in run_ids)
    )


def find_members_of_old_episodes(store: Store) -> None:
    """A version 2 store has no updates, and its records name at most 20 runs. Its alarms tell the rest."""
    store.db.execute(
        "INSERT OR IGNORE INTO members SELECT episode, run_id FROM incidents JOIN runs ON chain = name"
        f" WHERE \"check\" = 'chain' AND {_IS_OPEN}"
    )
    for episode in _episodes(store, Where("\"check\" = 'tool'")):
        alarm, until = episode.records.alarm, episode.observed_at if episode.state == "closed" else inf
        store.db.execute(
            "INSERT OR IGNORE INTO members SELECT ?, run_id FROM verdicts WHERE observed_at BETWEEN ? AND ?"
            " AND position IN (SELECT position FROM alarms)"
            " AND json_extract(CAST(body AS TEXT), '$.evidence.tool') = ?",
            (episode.id, parse_time(alarm.at), until, alarm.group),
        )
