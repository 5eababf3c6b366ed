"""What a run declares about itself."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from runvitals.client.containment import log
from runvitals.client.values import Duration, Moment, as_number
from runvitals.times import LATEST_TIME

if TYPE_CHECKING:
    from runvitals.guard import Guard


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `Client.run`. docs/python.md describes each."""

    run_id: str | None
    task_class: str | None
    labels: Mapping[str, str] | None
    timeout_s: Duration | None
    deadline_at: Moment | None
    estimate_s: Duration | None
    margin_s: Duration | None
    max_steps: int | None
    max_tokens: int | None
    done_tool: str | None
    stop_policy_version: str | int | None
    trace_id: str | None
    parent_run_id: str | None
    outcome: Callable[[], object] | None
    expects_outcome: bool | None
    chain_id: str | None
    detached: bool | None
    budget_tokens: int | None
    budget_usd: float | None
    guard: "Guard | None"


def report_unknown(options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        log.warning("runvitals: a run has no option %s; see runvitals.RunOptions", name)


def deadline_of(options: RunOptions, now: float) -> float:
    """In epoch seconds; infinite for a run with no deadline."""
    deadline = math.inf
    for name, start in (("timeout_s", now), ("deadline_at", 0.0)):
        given = options.get(name)
        number = as_number(given)
        if number is not None and start + number <= LATEST_TIME:
            deadline = min(deadline, start + number)
        elif given is not None and not (isinstance(given, float) and given == math.inf):
            log.warning("runvitals: the run's %s is left out: it is no time in seconds", name)
    return deadline


def start_fields(options: RunOptions) -> dict[str, Any]:
    labels, expects_outcome = options.get("labels"), options.get("expects_outcome")
    same_name = (
        *("task_class", "max_steps", "max_tokens", "done_tool", "stop_policy_version", "trace_id"),
        *("detached", "budget_tokens", "budget_usd"),
    )
    return {name: options.get(name) for name in same_name} | {
        "labels": dict(labels) if isinstance(labels, Mapping) else labels,
        "estimated_remaining_s": options.get("estimate_s"),
        "cleanup_margin_s": options.get("margin_s"),
        "expects_outcome": options.get("outcome") is not None if expects_outcome is None else expects_outcome,
    }
