"""All that is shown of one run: verdicts from the log, figures from its state, steps from its events."""

import time
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from runvitals.events import RunStarted
from runvitals.streams.importing.otlp.blindness import advice_for
from runvitals.streams.links import Templates, fill_links
from runvitals.streams.server.view.activity import MAX_EVENTS, Activity, Described, when
from runvitals.streams.server.view.view import View
from runvitals.streams.storage.incidents import describe_episode, open_episodes
from runvitals.streams.storage.runs import RunFilter, describe_runs, find_run, page_of_runs
from runvitals.streams.storage.store import Store
from runvitals.streams.storage.summary import RunSummary
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.tables.story import calls_in_flight, findings
from runvitals.times import format_time

MAX_VERDICTS = 500
MAX_CHILDREN = 50
MAX_RUNS_KEPT = 100
MAX_EVENTS_KEPT = 150_000


class Before(NamedTuple):
    """Where the pages of steps and of verdict changes end."""

    steps: float = inf
    changes: float = inf


class RunDetails:
    """The page asks each second, so an open run's activity is kept, and only its new events are read."""

    def __init__(self, view: View, policy: Policy, links: Templates) -> None:
        """`policy` serves only for a run whose state is not to be had."""
        self._view, self._policy, self._links = view, policy, links
        self._kept: dict[str, Activity] = {}

    async def describe(self, run_id: str, before: Before) -> Described | None:
        def read_on(store: Store) -> tuple[bool, Described | None]:
            saved = store.saved_run(run_id, up_to_date=True)
            activity = self._activity(
                store, run_id, (saved.policy.whole() or saved.policy) if saved else self._policy
            )
            has_more = activity.read_on(store)
            return has_more, None if has_more else _describe(store, activity, saved, before, self._links)

        has_more, described = True, None
        while has_more:
            has_more, described = await self._view.query(read_on)
        return described

    def _activity(self, store: Store, run_id: str, policy: Policy) -> Activity:
        kept, activity = self._kept, self._kept.pop(run_id, None)
        is_sound = (
            activity is not None
            and activity.policy == policy
            and activity.events < 2 * MAX_EVENTS
            and store.arrivals_at(list(activity.first)) == activity.first  # else retention has been at it
        )
        while len(kept) > MAX_RUNS_KEPT or sum(one.events for one in kept.values()) > MAX_EVENTS_KEPT:
            del kept[next(iter(kept))]
        kept[run_id] = activity if activity and is_sound else Activity(run_id, policy)
        return kept[run_id]


def _describe(
    store: Store, activity: Activity, saved: Run | None, before: Before, links: Templates
) -> Described | None:
    run_id, told = activity.run_id, activity.story.run
    latest = store.latest_verdicts(run_id, 1)
    if not (latest or told):
        return None
    run = saved or decode_run(encode_run(told or Run(run_id, activity.policy, 0)))  # a copy
    is_cut = _is_cut(activity, saved)
    missed = max(0, run.task.steps - told.task.steps) if told and is_cut else 0
    _bring_to(run, time.time())
    summary = find_run(store, run_id) or RunSummary(0, run_id, changed_at=time.time())
    if not latest:  # no worker has judged it yet
        summary.ended, summary.group = False, "running"
    listed, standing = describe_runs(store, [summary], MAX_VERDICTS)[0], findings(run)
    for verdict in listed["verdicts"]:
        now = standing.get((verdict["check"], verdict["subject"]))
        verdict["reason_now"] = now.reason if now and now.verdict == verdict["verdict"] else None
    history = store.latest_verdicts(run_id, MAX_VERDICTS + 1, before.changes)
    children = page_of_runs(store, RunFilter((("parent", run_id),)), MAX_CHILDREN)
    first_at = next((arrival.observed_at for arrival in activity.first.values()), None)
    return {
        **listed,
        "trace_id": summary.trace_id,
        "links": _links_of(store, summary, run, links),
        "advice": advice_for(summary.identity.labels) if summary.not_judged else None,
        "chain": summary.chain,
        "remote": bool(run.identity.remote),
        "in_flight": [
            {"tool": tool, "since": when(since), "for_s": run.clock.now - since if since else None}
            for tool, since in calls_in_flight(run)
        ],
        "last_event_at": when(activity.last_event_at or run.heard_at),
        "last_evidence_at": when(run.task.evidence.moved_at),
        "events_lost": run.task.events_lost,
        "cut": {"at": when(first_at)} if is_cut else None,
        "is_exact": bool(saved) or not (is_cut or (latest and latest[0].change.policy != run.policy.id)),
        "total_steps": run.task.steps,
        **activity.timeline(run, missed, before.steps),
        **activity.receipts(run),
        "budget": _budget_of(run),
        "spend": _spend_of(run),
        "children": describe_runs(store, children.runs),
        "total_children": sum(children.counts.values()),
        "part_of": [describe_episode(store, episode, 0, links) for episode in open_episodes(store, run_id)],
        "changes": [stored.change for stored in history[-MAX_VERDICTS:]],
        "older_changes": history[1].position if len(history) > MAX_VERDICTS else None,
        "as_of": store.as_of(),
    }


def _links_of(store: Store, summary: RunSummary, run: Run, templates: Templates) -> list[Described]:
    """By its worst verdict, with who the run is now, the lease that it holds, and all of its time."""
    filled: dict[str, str] = {}
    for stored in store.verdicts_at([one.position for one in summary.standing[:1]]):
        who, evidence = summary.identity, stored.change.evidence
        for lease_id, lease in run.task.leases.held.items():
            evidence = {"lease_id": lease_id, "owner": lease.owner} | stored.change.evidence
        present = replace(stored.change, agent=who.agent, labels=who.labels, trace_id=summary.trace_id)
        present.evidence, present.at = evidence, format_time(run.heard_at) if run.heard_at else present.at
        filled = fill_links(templates, present, run.task.started_at)
    return [{"name": name, "url": url} for name, url in filled.items()]


def _is_cut(activity: Activity, saved: Run | None) -> bool:
    told = activity.story.run
    has_start = any(isinstance(arrival.event, RunStarted) for arrival in activity.first.values())
    if told is None or saved is None:
        return told is None or not has_start
    # Events that came in one request were observed at one instant, and a cut may fall among them.
    return (not has_start and told.task.steps < saved.task.steps) or told.opened_at > saved.opened_at


def _bring_to(run: Run, now: float) -> None:
    clock = run.clock
    if clock.ticking and RunFold(run.policy).finish(run, now, []):
        clock.now = max(clock.now, clock.now_at_arrival + now - clock.arrived_at)


def _budget_of(run: Run) -> Described | None:
    task = run.task
    if task.budget.deadline_at is None or not run.clock.ticking:
        return None
    final = task.stop.final
    now = final.at if final else run.clock.now
    return {
        "started_at": when(task.started_at),
        "deadline_at": when(task.budget.deadline_at),
        "stopped": final is not None,
        "total_s": task.budget.deadline_at - task.started_at,
        "used_s": now - task.started_at,
        "estimate_s": None if final else task.budget.needed_s(now),
        "margin_s": run.rules.cleanup_margin_s if task.budget.margin_s is None else task.budget.margin_s,
    }


def _spend_of(run: Run) -> Described | None:
    task, rules = run.task, run.rules
    tokens, usd = task.allowance.budget_tokens, task.allowance.budget_usd
    spend = {
        "tokens": task.tokens or None,
        "usd": task.usd or None,
        "budget_tokens": rules.budget_tokens if tokens is None else tokens,
        "budget_usd": rules.budget_usd if usd is None else usd,
        "max_tokens": task.stop.max_tokens,
    }
    return spend if task.tokens or task.usd else None
