"""What healthy runs show to be normal for a tool, and for a run's spend. Needs no labels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from runvitals.events import Action, ActionStarted, ModelCall, RunStarted, RunStopped
from runvitals.streams.calibrate.candidates import STALL_WINDOWS_S
from runvitals.streams.calibrate.edits import Edit
from runvitals.streams.calibrate.history import RecordedRun, tokens_of
from runvitals.streams.calibrate.statistics import percentile
from runvitals.streams.calibrate.timing import MIN_HEALTHY_RUNS, QUIET_PERCENTILE, STALL_MARGIN
from runvitals.tables.policy import Policy

MIN_SPENDING_RUNS = 30
BUDGET_MARGIN = 2

_CALLS_OF_A_LOOP = 4
_GREATEST_BUDGET = 10**12


class Spend(NamedTuple):
    """Of one healthy run's dearest turn, since a budget counts from each fresh start."""

    run_id: str
    tokens: int
    usd: float


class _Poll(NamedTuple):
    result: str
    since: float
    calls: int


def tool_edits(runs: Iterable[RecordedRun], policy: Policy) -> list[Edit]:
    """They only ever allow a tool more time, and no label has a say, so held-out figures stay honest."""
    longest: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    needed = set()
    for run in (run for run in runs if run.has_clock and run.ended_well):
        silence_s = policy.rules_for(run.task_class, run.agent).silence_s
        waits = [("timeout_s", tool, took_s, took_s > silence_s) for tool, took_s in _calls(run)]
        waits += [
            ("poll_for_s", tool, took_s, calls >= _CALLS_OF_A_LOOP) for tool, took_s, calls in _polls(run)
        ]
        for setting, tool, took_s, is_alarming in waits:
            own = longest[tool, setting]
            own[run.run_id] = max(took_s, own.get(run.run_id, 0))
            if is_alarming:
                needed.add((tool, setting))
    edits = []
    for tool, setting in sorted(needed):
        if len(seconds := list(longest[tool, setting].values())) >= MIN_HEALTHY_RUNS:
            usual_s, old = percentile(seconds, QUIET_PERCENTILE), getattr(policy.tool_rules(tool), setting)
            new = next((one for one in STALL_WINDOWS_S if one >= usual_s * STALL_MARGIN), STALL_WINDOWS_S[-1])
            least = old or (policy.defaults.silence_s if setting == "timeout_s" else 0)
            if usual_s >= least and new > least:
                edits.append(Edit(("tool", tool), setting, old, new))
    return edits


def _calls(run: RecordedRun) -> Iterator[tuple[str, float]]:
    """How long each call took that gave no timeout of its own, and succeeded."""
    began_at = {}
    for event, _ in run.arrivals:
        if isinstance(event, ActionStarted) and event.timeout_s is None:
            began_at[event.call_id] = event.ts
        elif isinstance(event, Action):
            since = began_at.pop(event.call_id or "", 0)
            if since and not event.error_class:
                yield event.tool, event.ts - since


def _polls(run: RecordedRun) -> Iterator[tuple[str, float, int]]:
    """A poll is one call, made again until it gives another answer. A loop never gets one."""
    polls: dict[str | None, _Poll] = {}
    acknowledged = set()
    for action in run.actions:
        if action.acknowledged:
            if action.signature in acknowledged:
                continue  # such as the sleep between two polls
            acknowledged.add(action.signature)
        last = polls.pop(action.signature, None)
        if action.error_class or not (action.signature and action.result):
            continue
        if last and last.result == action.result:
            polls[action.signature] = last._replace(calls=last.calls + 1)
            continue
        if last and last.calls > 1:
            yield action.tool, action.ts - last.since, last.calls
        else:
            polls.clear()  # other work came between, so what follows is a check on that work
        polls[action.signature] = _Poll(action.result, action.ts, 1)


def spend_of(run: RecordedRun) -> Spend:
    most = turn = Spend(run.run_id, 0, 0)
    has_stopped = False
    for event, _ in run.arrivals:
        if isinstance(event, RunStarted) and has_stopped:
            turn, has_stopped = Spend(run.run_id, 0, 0), False
        has_stopped |= isinstance(event, RunStopped) and event.cause != "approval"
        usd = event.cost_usd or 0 if isinstance(event, ModelCall) else 0
        turn = Spend(run.run_id, turn.tokens + tokens_of(event), turn.usd + usd)
        most = Spend(run.run_id, max(most.tokens, turn.tokens), max(most.usd, turn.usd))
    return most


def derive_budgets(spends: Sequence[Spend], held_out: frozenset[str]) -> dict[str, float]:
    budgets = {}
    for setting, unit in (("budget_tokens", "tokens"), ("budget_usd", "usd")):
        reported = [spend for spend in spends if getattr(spend, unit)]
        known = [getattr(spend, unit) for spend in reported if spend.run_id not in held_out]
        if known and len(reported) >= MIN_SPENDING_RUNS:
            budget = min(_rounded_up(percentile(known, QUIET_PERCENTILE) * BUDGET_MARGIN), _GREATEST_BUDGET)
            budgets[setting] = round(budget) if unit == "tokens" else budget
    return budgets


def _rounded_up(amount: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(max(amount, 0.01))) - 1)
    return round(math.ceil(round(amount / unit, 6)) * unit, 6)
