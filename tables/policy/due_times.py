"""When a scheduled job is due."""

from datetime import datetime
from math import inf
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from runvitals.tables.policy.rules import JobSchedule
from runvitals.tables.policy.toml_settings import InvalidSettings


def next_due(schedule: JobSchedule, started_at: float, early_s: float) -> float:
    """A start up to `early_s` before a due time counts for it, unless it is nearer to the one before."""
    if schedule.every_s is not None:
        return started_at + schedule.every_s
    due_at = _cron_after(schedule, started_at)
    after_that = _cron_after(schedule, due_at) if due_at < inf else inf
    return after_that if due_at - started_at <= min(early_s, (after_that - due_at) / 2) else due_at


def _cron_after(schedule: JobSchedule, instant: float) -> float:
    due = next(
        CronSim(schedule.cron or "", datetime.fromtimestamp(instant, ZoneInfo(schedule.timezone))), None
    )
    return inf if due is None else due.timestamp()


def check_schedule(schedule: JobSchedule, prefix: str) -> None:
    if not (schedule.agent or schedule.task_class or schedule.labels):
        raise InvalidSettings(f"{prefix}agent: missing; name the job's agent, task_class or labels")
    if (schedule.cron is None) == (schedule.every_s is None):
        raise InvalidSettings(f"{prefix}cron: give either cron or every_s")
    try:
        next_due(schedule, 0, 0)
    except CronSimError as error:
        raise InvalidSettings(f"{prefix}cron: {str(error).lower()}") from None
    except (KeyError, ValueError, OSError):
        raise InvalidSettings(f"{prefix}timezone: unknown; use a name such as Europe/Paris") from None
