"""Queries on the table of runs: the list, its counts and its filters."""

import heapq
from collections import defaultdict
from collections.abc import Sequence, Set
from math import inf
from typing import Any, NamedTuple

import msgspec
import orjson

from runvitals.streams.log.mutes import Mute
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import GROUPS, CurrentVerdict, Group, RunSummary
from runvitals.streams.storage.terms import (
    ANY,
    OF_ALARMS,
    OF_IDENTITY,
    Term,
    Where,
    encode,
    lasting_in,
    raised_in,
)
from runvitals.tables.story import findings
from runvitals.times import format_time

MENUS = ("verdict", "had", "agent", "task_class", "tool", "label")
FILTERS = (*MENUS, "blamed", "stood", "parent", "chain")
EVERY_RUN: Term = ("", "")
ROWS_KEPT = 2000

Place = tuple[int, float, str]
"""Where a run sorts: the worst group first, then the latest change."""


class _Inference(msgspec.Struct, gc=False):
    inferred: Any = False
    policy_line: Any = None


class _Wording(msgspec.Struct, gc=False):
    """As much of a verdict's record as the list lacks."""

    at: str
    reason: str
    next_action: str
    evidence: _Inference


_decode_wording = msgspec.json.Decoder(_Wording).decode
_decode = msgspec.msgpack.Decoder(RunSummary).decode


class RunFilter(NamedTuple):
    """A run must have every term and every word, be in one of the groups, and be under every incident."""

    terms: tuple[Term, ...] = ()
    words: tuple[str, ...] = ()
    groups: tuple[Group, ...] = GROUPS
    since: float = 0
    until: float = inf
    incidents: tuple[tuple[str, str], ...] = ()
    """Each by its check and group, which name its latest episode."""
    episode: str | None = None

    @property
    def narrows(self) -> bool:
        return self != RunFilter()

    @property
    def rank(self) -> str:
        """The column. Its plus keeps SQLite off the list's index, where another finds fewer rows."""
        has_few = self.incidents or self.episode or {"parent", "chain", *OF_ALARMS} & dict(self.terms).keys()
        return "+rank" if has_few else "rank"

    def where(self) -> Where:
        """All but the groups. Beside an alarm or a span, the agent and the labels are those of the time."""
        where, span = Where(f"{self.rank} IS NOT NULL"), (self.since, self.until)
        identity = [term for term in self.terms if term[0] in OF_IDENTITY]
        of_alarms = [term for term in self.terms if term[0] in OF_ALARMS]
        present = [term for term in self.terms if term[0] in ("verdict", "task_class", "tool")]
        present += identity if span == (0, inf) and not of_alarms else []
        # The cheapest conditions come first.
        where.marked_with(present)
        for word in self.words:
            where.add("instr(words, ?)", word)
        where.having(present)
        for name, value in of_alarms:
            alarm = (lasting_in if name == "stood" else raised_in)(*span).having(identity)
            alarm.having([("had" if name == "stood" else name, value)], "findings")
            where.add(f"number IN (SELECT run FROM alarms WHERE {alarm.sql})", *alarm.values)
        if span != (0, inf) and not of_alarms:
            stint = lasting_in(*span).having(identity)
            where.add(f"EXISTS (SELECT 1 FROM stints WHERE run = number AND {stint.sql})", *stint.values)
        for name, value in self.terms:
            if name in ("parent", "chain"):
                where.add(f"{name} = ?", value)
        members = "runs.run_id IN (SELECT run_id FROM members WHERE episode = {})"
        if self.episode:
            return where.add(members.format("?"), self.episode)
        latest = '(SELECT episode FROM incidents WHERE "check" = ? AND name = ? ORDER BY position DESC)'
        for key in self.incidents:
            where.add(members.format(latest), *key)
        return where

    def where_in_groups(self) -> Where:
        ranks = ", ".join(str(GROUPS.index(group)) for group in self.groups)
        return self.where().add(f"{self.rank} IN ({ranks})")


class RunPage(NamedTuple):
    packed: list[bytes]
    counts: dict[Group, int]
    """Of the runs that match but for their group."""
    next_after: Place | None

    @property
    def runs(self) -> list[RunSummary]:
        return list(map(_decode, self.packed))


def summaries(store: Store, where: Where) -> list[RunSummary]:
    rows = store.db.execute(f"SELECT summary FROM runs WHERE {where.sql}", where.values)
    return [_decode(summary) for (summary,) in rows]


def find_run(store: Store, run_id: str) -> RunSummary | None:
    """Even one that has no verdict yet, and so is not listed."""
    row = store.db.execute("SELECT summary FROM runs WHERE run_id = ?", (run_id,)).fetchone()
    return _decode(row[0]) if row else None


def listed_runs(store: Store, run_ids: Sequence[str] | Set[str]) -> list[RunSummary]:
    found = (find_run(store, run_id) for run_id in dict.fromkeys(run_ids))
    return [run for run in found if run and run.first_at is not None]


def select_runs(store: Store, wanted: RunFilter) -> list[RunSummary]:
    return summaries(store, wanted.where_in_groups())


def count_runs(store: Store, wanted: RunFilter | None = None) -> dict[Group, int]:
    """By group, whichever groups the filter wants."""
    return dict.fromkeys(GROUPS, 0) | {
        GROUPS[rank]: runs for rank, runs, _ in _tally(store, wanted or RunFilter())
    }


def _tally(store: Store, wanted: RunFilter) -> list[tuple[int, int, float]]:
    """Each rank, its count of runs, and a time that none is later than. One term's are kept counted."""
    if wanted.rank == "rank" and wanted == RunFilter(wanted.terms[:1], groups=wanted.groups):
        query = "SELECT rank, runs, ? FROM term_counts WHERE term = ? AND runs ORDER BY rank"
        return store.db.execute(
            query, (inf, encode(wanted.terms[0] if wanted.terms else EVERY_RUN))
        ).fetchall()
    where = wanted.where()
    query = f"SELECT rank, count(*), max(since) FROM runs WHERE {where.sql} GROUP BY {wanted.rank}"
    return sorted(store.db.execute(query, where.values))


def page_of_runs(
    store: Store, wanted: RunFilter, limit: int, after: Place | None = None, skip: Set[str] = frozenset()
) -> RunPage:
    """The runs to `skip` are counted all the same."""
    counts, places, after = dict.fromkeys(GROUPS, 0), list[tuple[Place, bytes]](), after or (0, -inf, "")
    for rank, count, latest in _tally(store, wanted):
        counts[GROUPS[rank]] = count
        if GROUPS[rank] in wanted.groups and rank >= after[0] and len(places) <= limit:
            where = wanted.where().add(f"{wanted.rank} = ? AND since <= ?", rank, latest)
            if rank == after[0]:
                where.add("(since < ? OR since = ? AND run_id > ?)", -after[1], -after[1], after[2])
            rows = store.db.execute(
                f"SELECT since, run_id, summary FROM runs WHERE {where.sql}"
                " ORDER BY since DESC, run_id LIMIT ?",
                (*where.values, min(count, limit + 1 + len(skip))),
            )
            places += [
                ((rank, -since, run_id), summary) for since, run_id, summary in rows if run_id not in skip
            ]
    packed = [summary for _, summary in places[:limit]]
    return RunPage(packed, counts, places[limit - 1][0] if len(places) > limit else None)


def commonest_values(store: Store, limit: int, text: str = "") -> dict[str, list[dict[str, Any]]]:
    """For each menu, its values that hold `text`, with their counts of runs."""
    values = defaultdict(list)
    for term, runs in store.db.execute("SELECT term, sum(runs) FROM term_counts WHERE runs GROUP BY term"):
        name, value = orjson.loads(term)
        if text in value.casefold():
            values[name].append({"value": value, "runs": runs})
    return {name: heapq.nlargest(limit, values[name], key=lambda one: one["runs"]) for name in MENUS}


def blind_agents(store: Store, since: float) -> list[tuple[str, int, RunSummary]]:
    """Each that has since had a run that was not judged, with its count of unjudged calls, and that run."""
    query = "SELECT name, unjudged_calls, run_id FROM blind_agents WHERE at >= ? ORDER BY 2 DESC LIMIT 200"
    rows = (
        (name, calls, find_run(store, run_id)) for name, calls, run_id in store.db.execute(query, (since,))
    )
    return [(name, calls, run) for name, calls, run in rows if run and run.not_judged]


def describe_runs(store: Store, runs: Sequence[RunSummary], max_verdicts: int = 5) -> list[dict[str, Any]]:
    bodies = store.verdict_bodies([one.position for run in runs for one in run.standing[:max_verdicts]])
    return [_describe_run(store, run, run.standing[:max_verdicts], bodies) for run in runs]


def rows_of(store: Store, page: RunPage, known: dict[bytes, msgspec.Raw]) -> list[msgspec.Raw]:
    """As JSON. `known` keeps them by summary, as an open page asks for nearly the same rows every time."""
    if len(known) > ROWS_KEPT:
        known.clear()
    new = {one: _decode(one) for one in page.packed if one not in known}
    fleeting: dict[bytes, msgspec.Raw] = {}
    for (packed, run), row in zip(new.items(), describe_runs(store, list(new.values())), strict=True):
        (fleeting if _may_go_on(run) else known)[packed] = msgspec.Raw(msgspec.json.encode(row))
    return [known.get(packed) or fleeting[packed] for packed in page.packed]


def _may_go_on(run: RunSummary) -> bool:
    """Whether it has a resolved verdict whose trouble may last, which only its state can tell."""
    return not run.ended and any(one.verdict == "resolved" for one in run.standing)


def _describe_run(
    store: Store, run: RunSummary, shown: list[CurrentVerdict], bodies: dict[int, bytes]
) -> dict[str, Any]:
    verdicts, who = [_describe_verdict(one, bodies[one.position]) for one in shown], run.identity
    if _may_go_on(run) and (state := store.saved_run(run.run_id)):
        lasting = {key for key, present in findings(state).items() if present.goes_on}
        for verdict, one in zip(verdicts, shown, strict=True):
            verdict["goes_on"] = one.verdict == "resolved" and (one.check, one.subject) in lasting
    return {
        "run_id": run.run_id,
        "agent": who.agent,
        "task_class": run.task_class,
        "parent_run_id": run.parent_run_id,
        "labels": who.labels,
        "group": run.group,
        "severity": run.standing[0].severity if run.standing else "ok",
        "ended": run.ended,
        "not_judged": run.not_judged,
        "mute": run.mute,
        "since": format_time(run.since),
        "open_verdicts": len(run.alarms),
        "verdicts": verdicts,
        "first_at": format_time(run.first_at or run.changed_at),
        "had": [value for name, value in run.findings if name == "had" and value != ANY],
    }


def _describe_verdict(current: CurrentVerdict, body: bytes) -> dict[str, Any]:
    record = _decode_wording(body)
    return {
        "check": current.check,
        "subject": current.subject,
        "verdict": current.verdict,
        "severity": current.severity,
        "at": record.at,
        "reason": record.reason,
        "next_action": record.next_action,
        "inferred": bool(record.evidence.inferred),
        "policy_line": record.evidence.policy_line,
        "mute": current.mute,
        "goes_on": False,
    }


def describe_mute(mute: Mute) -> dict[str, Any]:
    """Only a mute that reaches beyond one run has `covers`."""
    described = {"id": mute.key, "until": format_time(mute.until), "by": mute.by}
    return described if mute.run_id else {**described, "covers": mute.conditions}
