"""Is a team of agents getting anywhere?"""

from math import inf
from typing import Any

from msgspec import field

from runvitals.amounts import tokens_and_dollars
from runvitals.tables.across.signals import MemberBegan, MemberHadNews, MemberStopped, RunName, Signal
from runvitals.tables.across.watch import MAX_NAMED_RUNS, GroupWatch, concerned
from runvitals.tables.checks import REPORT_USAGE, Finding, figures
from runvitals.tables.clock import Clock
from runvitals.tables.compact import keep_latest, pushed, values_of
from runvitals.tables.policy import Rules
from runvitals.times import format_time

MAX_MEMBERS = 256
MAX_KEYS = 8
VALUES_REMEMBERED = 512
ONE_DELIVERY_S = 1
"""Arrivals this close may have travelled together, so the runs' own clocks must say which came first."""


class ChainWatch(GroupWatch):
    depths: dict[str, int] = field(default_factory=dict)
    """The latest members, each with its generations below the root."""
    members: int = 0
    working: int = 0
    """Of the members that have a parent."""
    root: str | None = None
    root_has_stopped: bool = False
    shown: bytes = b""
    """The evidence of the members that have stopped."""
    progress: bytes = b""
    counts_from: float = 0.0
    """A fruitless run that began before this ran beside one that has been weighed already."""
    counts_from_own_time: float = 0.0
    news_depth: int = 0
    counted: int = 0
    counted_ids: list[str] = field(default_factory=list)
    failing_agent: str | None = None
    failed_in_a_row: int = 0
    trouble: str | None = None
    too_deep: bool = False
    tokens: int = 0
    usd: float = 0.0
    budget: str | None = None
    """None, "passed", or "waived" by a resolution."""
    top: str | None = None
    """The first run that was seen to have children and no parent. `root` is known only once it stops."""
    keys: list[str] = field(default_factory=list)
    """Those under which evidence and progress have come."""
    unpriced: str | None = None
    """The first member whose spend a budget could not count."""
    failing_since: float | None = None
    """When the first of those that failed in a row began."""

    def note(self, signal: MemberBegan | MemberHadNews | MemberStopped, rules: Rules) -> list[str]:
        run = signal.run
        if isinstance(signal, MemberBegan):
            self._note_start(signal, rules)
        elif isinstance(signal, MemberStopped):
            self._note_stop(signal, rules)
        elif not signal.progress or not self.progress.rpartition(signal.progress)[1]:
            if not signal.progress or self._may_end_trouble(signal, self.progress):
                self._restart_counts(signal, self._depth(run))
            self.progress = pushed(self.progress, signal.progress, VALUES_REMEMBERED)
        is_a_chain = self.members > 1 or run.parent_run_id
        if is_a_chain and self.budget is None and self._is_over_budget(rules):
            self.budget, self.run = "passed", run
        if is_a_chain and isinstance(signal, MemberStopped) and self._cannot_count(signal, rules):
            if not (self.trouble or self.unpriced or self.budget == "passed"):
                self.run = run
            self.unpriced = self.unpriced or run.run_id
        return [run.run_id]

    def _note_start(self, signal: MemberBegan, rules: Rules) -> None:
        run = signal.run
        if run.parent_run_id:
            self.working += 1
            if (
                self._depth(run) - self.news_depth >= rules.circle_depth
                and rules.circling
                and not signal.late
            ):
                self._raise("circling", run, too_deep=True)
        elif signal.afresh or (run.run_id == self.root and self.root_has_stopped):
            self._restart_counts(signal, 0)
            self.tokens, self.usd, self.root_has_stopped = 0, 0.0, False
            self.budget, self.unpriced = "passed" if self.budget == "passed" else None, None
        elif self.members and self.root != run.run_id:
            self._depth(run)

    def _note_stop(self, signal: MemberStopped, rules: Rules) -> None:
        run, depth = signal.run, self._depth(signal.run)
        if run.parent_run_id:
            self.working = max(0, self.working - 1)
        else:
            self.root, self.root_has_stopped = run.run_id, True
        values = values_of(signal.evidence)
        if news := b"".join(value for value in values if not self.shown.rpartition(value)[1]):
            if self._may_end_trouble(signal, self.shown):
                self._restart_counts(signal, depth)
            self.shown = pushed(self.shown, news, VALUES_REMEMBERED)
        elif signal.heard_a_person:
            self._count_from(signal)
        elif run.parent_run_id and (values or signal.ended_badly) and not signal.late:
            self._count(signal, rules)
        if not signal.late:
            self.tokens, self.usd = min(self.tokens + signal.tokens, 2**53), self.usd + signal.usd

    def _may_end_trouble(self, signal: MemberHadNews | MemberStopped, earlier: bytes) -> bool:
        """The first digests under a key differ from all before, whatever they stand for."""
        key = f"{type(signal).__name__} {signal.digest_key}"
        is_known = key in self.keys or not signal.digest_key
        self.keys = self.keys if is_known else [*self.keys, key][-MAX_KEYS:]
        return is_known or not earlier or self.trouble is None

    def _count(self, signal: MemberStopped, rules: Rules) -> None:
        run, gap_s = signal.run, signal.began_at - self.counts_from
        if gap_s < 0 or (gap_s < ONE_DELIVERY_S and signal.began_own_time < self.counts_from_own_time):
            return
        self._count_from(signal)
        self.counted += 1
        self.counted_ids = [*self.counted_ids, run.run_id][-MAX_NAMED_RUNS:]
        before = self.failed_in_a_row if run.agent == self.failing_agent else 0
        if self.trouble != "respawning" or (before and signal.ended_badly):  # or it would lose its figures
            self.failing_agent, self.failed_in_a_row = run.agent, before + 1 if signal.ended_badly else 0
            self.failing_since = self.failing_since if before else signal.began_at
        if rules.respawning and self.failed_in_a_row >= rules.respawn_runs:
            self._raise("respawning", run)
        elif rules.circling and self.counted >= rules.circle_runs:
            self._raise("circling", run)

    def _raise(self, trouble: str, run: RunName, *, too_deep: bool = False) -> None:
        if self.trouble not in (trouble, "respawning"):
            self.trouble, self.too_deep = trouble, too_deep
            if self.budget != "passed":
                self.run = run

    def _count_from(self, signal: Signal) -> None:
        self.counts_from, self.counts_from_own_time = signal.stamp, signal.own_time

    def _restart_counts(self, signal: Signal, depth: int) -> None:
        self._count_from(signal)
        self.news_depth, self.trouble = depth, None
        self.counted, self.counted_ids, self.failed_in_a_row = 0, [], 0

    def _depth(self, run: RunName) -> int:
        """Also makes the run a member. A parent that is not known is taken for the root."""
        if (depth := self.depths.get(run.run_id)) is None:
            self.members += 1
            self.top = self.top or run.parent_run_id or run.run_id
            depth = self.depths.get(run.parent_run_id, 0) + 1 if run.parent_run_id else 0
        return keep_latest(self.depths, run.run_id, depth, MAX_MEMBERS)

    def _is_over_budget(self, rules: Rules) -> bool:
        limits = (self.tokens, rules.chain_budget_tokens), (round(self.usd, 9), rules.chain_budget_usd)
        return any(limit is not None and spent > limit for spent, limit in limits)

    def _cannot_count(self, signal: MemberStopped, rules: Rules) -> bool:
        limits = (signal.lacks_tokens, rules.chain_budget_tokens), (signal.lacks_usd, rules.chain_budget_usd)
        return not signal.late and any(lacks and limit is not None for lacks, limit in limits)

    def row(self, clock: Clock, rules: Rules) -> str | None:
        if self.budget == "passed":
            return "over_budget"
        return self.trouble or ("unpriced" if self.unpriced else None)

    def gains(self, joined: list[str], opens: bool) -> list[str]:
        return (
            list(dict.fromkeys(filter(None, (self.root or self.top, *self.depths, *joined))))
            if opens
            else joined
        )

    def root_run(self, group: str) -> str | None:
        return self.root or self.top

    def explain(self, group: str, row: str, rules: Rules) -> Finding:
        spent = figures(tokens=self.tokens or None, usd=round(self.usd, 6) or None)
        members = concerned(reversed(self.depths), self.members)
        budgets = figures(budget_tokens=rules.chain_budget_tokens, budget_usd=rules.chain_budget_usd)
        if row == "unpriced":
            reason = f"the budget of the chain {group} cannot be checked: {self.unpriced} has an unknown cost"
            return Finding(reason, REPORT_USAGE, spent | budgets | members)
        if row == "over_budget":
            amounts = tokens_and_dollars(self.tokens or None, self.usd or None)
            return Finding(
                f"the runs of the chain {group} have spent {amounts}, which is over its budget",
                "Stop the chain at its root, or raise the budget.",
                spent | budgets | members,
            )
        counted = concerned(self.counted_ids, self.counted)
        if row == "respawning":
            return Finding(
                f"{self.failing_agent or 'a child'} was started again and again in the chain {group}: "
                f"{self.failed_in_a_row} runs in a row ended badly with nothing new",
                "Mend what the child fails on, or stop whatever starts it.",
                figures(
                    agent=self.failing_agent, since=self.failing_since and format_time(self.failing_since)
                )
                | spent
                | counted,
            )
        look = "Look at who hands work to whom, and stop the chain at its root."
        if self.too_deep:
            reason = f"the chain {group} has gone {rules.circle_depth} generations deep with nothing new"
            return Finding(reason, look, {"depth": rules.circle_depth} | spent | members)
        return Finding(
            f"{self.counted} runs in a row brought the chain {group} nothing new", look, spent | counted
        )

    def explain_clearing(self, group: str, rules: Rules) -> tuple[str, dict[str, Any]]:
        return f"the chain {group} has had something new", {}

    def needed_until(self, heard_at: float, rules: Rules) -> float:
        if not self.members:
            return -inf  # most roots stay alone, and one that has only started leaves nothing to keep
        is_budgeted = self.members > 1 and (rules.chain_budget_tokens or rules.chain_budget_usd)
        is_over = self.root_has_stopped and not (self.working or self.counted or is_budgeted)
        return heard_at + (rules.retain_stopped_s if is_over else rules.retain_s)

    def resolve(self, clock: Clock, rules: Rules) -> None:
        if self.budget == "passed":
            self.budget = "waived"
