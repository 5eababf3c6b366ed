"""One run as the fold saw it, for whoever shows, counts or explains what happened."""

from copy import copy
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct, field

from runvitals.events import (
    Action,
    EffectIntent,
    EffectProbe,
    EffectTransport,
    Event,
    GuardActed,
    ModelCall,
)
from runvitals.tables.checks import CHECKS
from runvitals.tables.checks import loop as loop_check
from runvitals.tables.checks.effect import Effect, differ
from runvitals.tables.checks.loop import not_judged as not_judged
from runvitals.tables.engine import RunFold, resolves_an_incident
from runvitals.tables.judging import explain, statuses
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.times import format_time
from runvitals.verdicts import Severity, VerdictChange, needs_a_person

EffectEvent = EffectIntent | EffectTransport | EffectProbe
Ignored = Literal["repeat", "other_request", "out_of_date", "not_authoritative"]


class Moment(Struct, gc=False):
    """One event, and what the fold made of it."""

    event: Event
    observed_at: float
    waited: list[VerdictChange] = field(default_factory=list)
    """What timers changed before it."""
    changes: list[VerdictChange] = field(default_factory=list)
    resent: bool = False
    task: int = 0
    """Counts the run's fresh starts, at each of which `step` begins again."""
    step: int = 0
    is_new: bool = False
    """Of an action. News that no action brought is put down to the next one."""
    tokens: int = 0
    usd: float = 0.0
    attempt: int | None = None
    """Of an effect's event: which of the operation's attempts it belongs to, counted over restarts."""
    ignored: Ignored | None = None


class Spent(Struct, gc=False):
    """Over all of a run's tasks."""

    steps: int = 0
    tokens: int = 0
    usd: float = 0.0
    model_calls: int = 0
    failed_calls: int = 0
    unpriced_calls: int = 0


class ToldLoop(Struct, gc=False):
    task: int
    agent: str | None
    """Who had the run when the loop was found."""
    figures: dict[str, Any]
    is_over: bool = False


class GuardAct(Struct, gc=False):
    event: GuardActed
    step: int
    recovered: bool | None = None
    """Whether the run got out of its loop. None for a stop, and until it is known."""


class PresentVerdict(Struct, gc=False):
    verdict: str | None
    severity: Severity
    reason: str | None
    """With the present figures. None under a resolution."""
    goes_on: bool = False
    """It was resolved, and the trouble still holds."""


class Story:
    """It keeps no moments, so that a reader may keep just those that it needs."""

    def __init__(self, policy: Policy) -> None:
        self.run: Run | None = None
        self.spent = Spent()
        self.loops: list[ToldLoop] = []
        self.guard_acts: list[GuardAct] = []
        self._fold = RunFold(policy)
        self._task = -1
        self._has_news = self._repeated_since_nudge = False
        self._open_nudges: list[GuardAct] = []
        self._unanswered: dict[str, list[tuple[int, int | None]]] = {}
        """For each operation, the attempts of this life that await an answer, with their own numbers."""

    def adopt(self, policy: Policy, live: bool = False) -> None:
        self._fold.adopt(policy, live)

    def feed(self, event: Event, observed_at: float) -> Moment:
        moment, changes = Moment(event, observed_at), list[VerdictChange]()
        earlier = self.run = self.run and self._fold.tick(self.run, observed_at, moment.waited)
        task, starts = (earlier.task, earlier.starts) if earlier else (None, 0)
        at_evidence = task and task.at_evidence
        effect = (
            earlier and isinstance(event, EffectEvent) and earlier.effects.entries.get(event.operation_id)
        )
        effect_before = copy(effect) if effect else Effect()
        run = self.run = self._fold.apply(earlier, event, observed_at, changes)
        if run is not None and not resolves_an_incident(event):
            now = format_time(run.clock.now)
            moment.waited += [change for change in changes if change.at != now]
            moment.changes = [change for change in changes if change.at == now]
            self._task += run.task is not task
            moment.task, moment.step, moment.resent = self._task, run.task.steps, run.resent
            if not run.resent:
                self._has_news |= run.task is task and run.task.at_evidence is not at_evidence
                self._has_news |= run.task is not task and run.task.at_evidence.steps > 0
                if run.starts != starts:
                    self._unanswered.clear()
                self._note(moment, run, effect_before)
        return moment

    def finish(self, until: float | None = None) -> list[VerdictChange]:
        """What the timers change, up to `until` or else the last event. `run` stays even if forgotten."""
        changes: list[VerdictChange] = []
        if self.run is not None:
            at = self.run.clock.arrived_at if until is None else until
            self._follow_nudges(self._fold.finish(self.run, at, changes))
        return changes

    def lap_of(self, task: int, step: int) -> tuple[int, int] | None:
        """For a step of a cycle: its lap, counted from 1, and the cycle's first step."""
        for loop in reversed(self.loops):
            first, period = loop.figures.get("first_step"), loop.figures.get("period")
            if loop.task == task and first and period and first <= step <= loop.figures["last_step"]:
                return (step - first) // period + 1, first
        return None

    def _note(self, moment: Moment, run: Run, effect_before: Effect) -> None:
        event, spent = moment.event, self.spent
        if isinstance(event, Action) and not event.relayed:
            moment.is_new, self._has_news = self._has_news, False
            moment.tokens = event.tokens or 0
            spent.steps += 1
            self._repeated_since_nudge |= not moment.is_new
        elif isinstance(event, ModelCall):
            moment.tokens, moment.usd = event.tokens, event.cost_usd or 0.0
            spent.model_calls += 1
            spent.failed_calls += bool(event.error_class)
            spent.unpriced_calls += event.is_unpriced
            self._repeated_since_nudge |= bool(event.reply) and run.task.window.last_reply_repeats()
        elif isinstance(event, GuardActed):
            self.guard_acts.append(GuardAct(event, moment.step))
            if event.action == "nudge" and not event.order_id:
                self._open_nudges.append(self.guard_acts[-1])
                self._repeated_since_nudge = False
            elif event.action == "stop" and not event.shadow:
                self._settle_nudges(False)
        elif isinstance(event, EffectEvent):
            effect = run.effects.entries.get(event.operation_id, effect_before)
            moment.ignored = _why_ignored(event, effect_before, effect)
            moment.attempt = self._attempt_of(event, effect, moment.ignored)
        spent.tokens, spent.usd = spent.tokens + moment.tokens, round(spent.usd + moment.usd, 9)
        self._follow_loop(run)
        if not isinstance(event, GuardActed):
            self._follow_nudges(run)

    def _follow_loop(self, run: Run) -> None:
        figures = loop_so_far(run)
        last = self.loops[-1] if self.loops and not self.loops[-1].is_over else None
        if last is not None and figures is not None and _is_same(last, self._task, figures):
            last.task, last.figures = self._task, figures
            return
        if last is not None:
            last.is_over = True
            if figures is None and (last.task == self._task or "first_step" not in last.figures):
                last.figures |= loop_check.cost_figures(run.task)
        if figures is not None:
            self.loops.append(ToldLoop(self._task, run.identity.agent, figures))

    def _follow_nudges(self, run: Run | None) -> None:
        """A run recovers if its loop clears, or if it ends by itself with no repeat since the last nudge."""
        if run is None:
            self._settle_nudges(False)
        elif final := run.task.stop.final:
            is_out = run.task.standing_loop() is None or not self._repeated_since_nudge
            self._settle_nudges(is_out and final.cause in ("natural", "done_tool"))
        elif run.task.standing_loop() is None and run.loop.row == "working":
            self._settle_nudges(True)

    def _settle_nudges(self, recovered: bool) -> None:
        while self._open_nudges:
            self._open_nudges.pop().recovered = recovered

    def _attempt_of(self, event: EffectEvent, effect: Effect, ignored: Ignored | None) -> int:
        """An answer that names no attempt is the latest's that awaits one, but a timeout is the oldest's."""
        waiting = self._unanswered.setdefault(event.operation_id, [])
        if isinstance(event, EffectIntent) and not ignored:
            waiting.append((effect.attempts, event.attempt))
        elif isinstance(event, EffectTransport) and waiting:
            named = [one for one in waiting if event.attempt and one[1] == event.attempt]
            answered = named[-1] if named else waiting[0 if event.status == "timeout" else -1]
            waiting.remove(answered)
            return answered[0]
        return effect.attempts


def loop_so_far(run: Run) -> dict[str, Any] | None:
    """The figures of the loop that stands, even under a lease, a stop or a resolution."""
    return loop_check.loop_so_far(run.task)


def calls_in_flight(run: Run) -> list[tuple[str, float]]:
    """Each tool, and when its call began, oldest first. One that is past its timeout may still be hanging."""
    return sorted(
        ((call.tool, call.since) for call in run.task.calls.values() if call.tool), key=itemgetter(1)
    )


def findings(run: Run) -> dict[tuple[str, str | None], PresentVerdict]:
    """Where each check stands, by its name and subject."""
    found = {}
    for name, subject, status in statuses(run):
        if status.row is not None:
            holds = status.row.partition(":")[0] == status.verdict
            reason = explain(run, name, subject, status.row).reason if holds else None
            is_past = status.row.partition(":")[0] in CHECKS[name].final or run.task.stop.final is not None
            goes_on = not (holds or is_past) and needs_a_person(run.severity_of(name, status.row))
            found[name, subject] = PresentVerdict(status.verdict, status.severity, reason, goes_on)
    return found


def _is_same(loop: ToldLoop, task: int, figures: dict[str, Any]) -> bool:
    """A loop that outlasts a fresh start has its steps counted anew."""
    return task != loop.task or loop.figures.get("first_step") == figures.get("first_step")


def _why_ignored(event: EffectEvent, before: Effect, after: Effect) -> Ignored | None:
    if isinstance(event, EffectIntent):
        return "repeat" if after.attempts == before.attempts else None
    claimed = event.receipt_hash if isinstance(event, EffectTransport) else event.request_hash
    if claimed and after.intent and differ(claimed, after.intent.request_hash):
        return "other_request"
    if isinstance(event, EffectProbe) and after.probe is before.probe:
        return "out_of_date" if event.matches or event.authoritative else "not_authoritative"
    return None
