"""All that is shown of one run: verdicts from the log, figures from its state, steps from its events."""

import time
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from runvitals.events import RunStarted
from runvitals.streams.server.storage.store import Store, StoredVerdict
from runvitals.streams.server.view.activity import Activity, RecentActivities
from runvitals.streams.server.view.state import (
    bring_to,
    budget_of,
    present_findings,
    saved_run,
    spend_of,
    when,
)
from runvitals.streams.server.view.summary import RunSummary
from runvitals.streams.server.view.view import View
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run

MAX_STEPS = 200
MAX_VERDICTS = 500
MAX_CHILDREN = 50


class Before(NamedTuple):
    """Where the pages of steps and of verdict changes end."""

    steps: float = inf
    changes: float = inf


class RunDetails:
    def __init__(self, view: View, policy: Policy) -> None:
        """`policy` serves only for a run whose state is not to be had."""
        self._view, self._policy = view, policy
        self._activities = RecentActivities()

    async def describe(self, run_id: str, before: Before) -> dict[str, Any] | None:
        view, index = self._view, self._view.index
        while (found := await view.in_store(partial(self._read, run_id=run_id, before=before))) is None:
            pass
        latest, history, detail = found
        if not latest and detail["cut"] == {"at": None}:
            return None
        described = index.describe(index.runs.get(run_id) or _summary_of(run_id, latest), MAX_VERDICTS)
        findings = detail.pop("findings")
        for verdict in described["verdicts"]:
            now = findings.get((verdict["check"], verdict["subject"]), {})
            verdict["reason_now"] = now["reason"] if now.get("verdict") == verdict["verdict"] else None
        children = index.having("parent", run_id)
        incidents = [one for one in view.incidents.worst_first() if run_id in view.incidents.members(one)]
        return {
            **described,
            **detail,
            "trace_id": latest[-1].change.trace_id if latest else None,
            "children": [index.describe(child) for child in index.first_of(children, MAX_CHILDREN)],
            "total_children": len(children),
            "part_of": [view.incidents.describe(incident, max_runs=0) for incident in incidents],
            "changes": [stored.change for stored in history[-MAX_VERDICTS:]],
            "older_changes": history[1].position if len(history) > MAX_VERDICTS else None,
            "as_of": index.as_of,
        }

    def _read(
        self, store: Store, run_id: str, before: Before
    ) -> tuple[list[StoredVerdict], list[StoredVerdict], dict[str, Any]] | None:
        """None until the last batch of the run's events has been read."""
        saved = saved_run(store, run_id)
        activity = self._activities.of(store, run_id, saved.policy if saved else self._policy)
        if activity.read_on(store):
            return None
        latest = store.latest_verdicts(run_id, MAX_VERDICTS + 1)
        history = (
            latest
            if before.changes == inf
            else store.latest_verdicts(run_id, MAX_VERDICTS + 1, before.changes)
        )
        run = saved or decode_run(encode_run(activity.run or Run(run_id, self._policy, 0)))
        is_cut = _is_cut(activity, saved)
        is_exact = bool(saved) or not (is_cut or (latest and latest[-1].change.policy != run.policy.id))
        return latest, history, _detail(run, activity, is_cut, before.steps) | {"is_exact": is_exact}


def _is_cut(activity: Activity, saved: Run | None) -> bool:
    if activity.run is None:
        return True
    has_start = any(isinstance(arrival.event, RunStarted) for arrival in activity.first.values())
    if saved is None:
        return not has_start
    # Events that came in one request were observed at one instant, and a cut may fall among them.
    lacks_steps = not has_start and activity.run.task.steps < saved.task.steps
    return lacks_steps or activity.run.opened_at > saved.opened_at


def _detail(run: Run, activity: Activity, is_cut: bool, before_step: float) -> dict[str, Any]:
    bring_to(run, time.time())
    task, findings = run.task, present_findings(run)
    missed = max(0, task.steps - activity.run.task.steps) if activity.run and is_cut else 0
    first_at = next((arrival.observed_at for arrival in activity.first.values()), None)
    return {
        "findings": findings,
        "last_event_at": when(activity.last_event_at or run.heard_at),
        "last_evidence_at": when(task.evidence.moved_at),
        "events_lost": task.events_lost,
        "cut": {"at": when(first_at)} if is_cut else None,
        "total_steps": task.steps,
        **activity.timeline.describe(task, missed, before_step, MAX_STEPS),
        "budget": budget_of(run),
        "spend": spend_of(run),
        "guard": activity.guard_actions(missed),
        **activity.receipts.leases(run),
        **activity.receipts.effects(run, findings),
    }


def _summary_of(run_id: str, history: Sequence[StoredVerdict]) -> RunSummary:
    """For a run that has left the list, or that no worker has judged yet."""
    run = RunSummary(run_id, ended=bool(history), changed_at=time.time())
    for stored in history:
        run.apply(stored)
    return run
