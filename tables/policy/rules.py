"""The settings that judge one run. A policy gives a set of them to each task class."""

from typing import Annotated

from msgspec import Meta, Struct, field

from runvitals.events import Access, Count, Dollars, Name, Names, Seconds
from runvitals.verdicts import Severity

Wait = Annotated[float, Meta(gt=0, le=1e9)]
Steps = Annotated[int, Meta(ge=1, le=32)]


class Rules(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """docs/policy.md describes each. A run's state stores them by name, so a name is for ever."""

    fatal_errors: Names = field(default_factory=lambda: ["permission_lost"])
    silence_s: Wait = 900
    max_renewals: Annotated[int, Meta(ge=0, le=1_000_000)] = 3

    max_period: Steps = 12
    confirm_windows: Steps = 2
    clear_steps: Steps = 2
    use_results: bool = True
    stale: bool = True
    stale_window: Steps = 8
    stale_repeats: Steps = 5
    stale_lookback: Steps = 12

    stall_s: Wait = 600
    risk_slack_s: Seconds = 10
    estimated_remaining_s: Seconds | None = None
    cleanup_margin_s: Seconds = 0

    effect_grace_s: Seconds = 30
    reconcile_s: Seconds = 600
    expects_outcome: bool = True
    outcome_grace_s: Seconds = 60
    cancel_grace_s: Seconds = 30

    tick_grace_s: Seconds = 5
    max_skew_s: Seconds = 60
    retain_s: Wait = 7 * 86400
    retain_stopped_s: Wait = 3600

    severity: dict[str, dict[str, Severity]] = field(default_factory=dict)

    # From here on, a setting is left out of the policy's id and stored form while it has its default.
    outage: bool = True
    outage_runs: Annotated[int, Meta(ge=2, le=1000)] = 5
    outage_window_s: Wait = 600
    outage_clear_s: Seconds = 60
    orphaned: bool = True
    orphan_grace_s: Seconds = 30
    respawning: bool = True
    respawn_runs: Annotated[int, Meta(ge=1, le=1000)] = 3
    circling: bool = True
    circle_runs: Annotated[int, Meta(ge=1, le=1_000_000)] = 8
    circle_depth: Annotated[int, Meta(ge=1, le=1000)] = 16
    chain_budget_tokens: Count | None = None
    chain_budget_usd: Dollars | None = None
    repeated_effect: bool = True
    effect_window_s: Wait = 3600
    missed: bool = True

    budget_tokens: Count | None = None
    budget_usd: Dollars | None = None
    budget_warn: Annotated[float, Meta(gt=0, le=1)] = 0.8
    recur_window: Steps = 14
    recur_weight: Annotated[int, Meta(ge=2, le=1000)] = 9
    recur_writes: Annotated[int, Meta(ge=3, le=1000)] = 5
    reply_repeats: Annotated[int, Meta(ge=2, le=32)] = 6
    restart_runs: Annotated[int, Meta(ge=2, le=100)] = 6
    restart_window_s: Wait = 600
    timeout_s: Wait | None = None
    budget_steps: Count | None = None
    paced_s: Wait = 20.0
    heartbeat_s: Seconds = 30


LATER_SETTINGS = Rules.__struct_fields__[Rules.__struct_fields__.index("severity") + 1 :]
RETIRED_SETTINGS = ("recur_weight",)
"""They do nothing. They stay so that a policy which names one still loads, and keeps its id."""


class ToolRules(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """What is normal for one tool, or for those that a pattern matches."""

    loop: bool = True
    poll_for_s: Wait | None = None
    timeout_s: Wait | None = None
    outage: bool | None = None
    """None leaves it to the run's rules, except that a shell's failures are no outage."""
    access: Access | None = None


class JobSchedule(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """When runs that match should start."""

    agent: Name | None = None
    task_class: Name | None = None
    labels: dict[str, str] = field(default_factory=dict)
    cron: str | None = None
    timezone: str = "UTC"
    every_s: Wait | None = None
    grace_s: Seconds = 600

    def matches(self, agent: str | None, task_class: str | None, labels: dict[str, str] | None) -> bool:
        return (
            self.agent in (None, agent)
            and self.task_class in (None, task_class)
            and self.labels.items() <= (labels or {}).items()
        )
