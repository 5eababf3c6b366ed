"""Did two runs do the same thing?"""

from math import inf

from msgspec import Struct, field

from runvitals.tables.across.signals import EffectRead, Intended
from runvitals.tables.across.watch import GroupWatch, concerned
from runvitals.tables.checks import Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.compact import keep_latest
from runvitals.tables.policy import Rules
from runvitals.times import format_duration

MAX_REQUESTS = 1024
MAX_RUNS_PER_REQUEST = 8
MAX_RUNS_TOLD_APART = 256


class SentRequest(Struct, array_like=True, gc=False):
    at: float
    idempotency_key: str | None
    not_applied: bool = False


class OperationWatch(GroupWatch):
    each_member_is_news = True
    attempts: dict[str, dict[str, SentRequest]] = field(default_factory=dict)
    """By request hash, then by run."""
    repeated: list[str] = field(default_factory=list)
    """The earlier runs, once there is a repeat."""
    apart_s: float = 0.0
    unnamed: int = 0
    """How many runs `repeated` has had to drop."""

    def note(self, signal: Intended | EffectRead, rules: Rules) -> list[str] | None:
        run_id, by_run = signal.run.run_id, self.attempts.get(signal.request_hash, {})
        if isinstance(signal, EffectRead):
            if run_id in by_run:
                by_run[run_id].not_applied = signal.not_applied
            return None
        now, key = signal.stamp, signal.idempotency_key
        earlier = [
            other
            for other, attempt in by_run.items()
            if other != run_id
            and now - attempt.at < rules.effect_window_s
            and not attempt.not_applied
            and (key is None or key != attempt.idempotency_key)
        ]
        apart_s = now - by_run[earlier[-1]].at if earlier else 0
        keep_latest(by_run, run_id, SentRequest(now, key), MAX_RUNS_PER_REQUEST)
        keep_latest(self.attempts, signal.request_hash, by_run, MAX_REQUESTS)
        if not (earlier and rules.repeated_effect) or signal.repeat_safe:
            return None
        known = [*self.repeated, self.run.run_id] if self.repeated else []
        if joined := [one for one in (*earlier, run_id) if one not in known]:
            others = [one for one in known if one not in (*earlier, run_id)] + earlier
            self.unnamed += max(0, len(others) - MAX_RUNS_TOLD_APART)
            self.run, self.repeated, self.apart_s = signal.run, others[-MAX_RUNS_TOLD_APART:], apart_s
        return joined

    def row(self, clock: Clock, rules: Rules) -> str | None:
        return "repeated_effect" if self.repeated else None

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        run_ids = [self.run.run_id, *reversed(self.repeated)]
        return Finding(
            f"{run_ids[0]} sent {group} {format_duration(self.apart_s)} after {run_ids[1]} did, "
            "with the same request and no shared idempotency key",
            "Look at the destination, and undo the second if both went through. Have both send one key.",
            figures(apart_s=self.apart_s) | concerned(run_ids, len(run_ids) + self.unnamed),
        )

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        return heard_at + rules.effect_window_s if self.attempts else -inf

    def resolve(self, clock: Clock, rules: Rules) -> None:
        self.repeated, self.unnamed = [], 0
