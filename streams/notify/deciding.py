"""Whether one receiver hears of one alert, and why or why not. No clock and no I/O."""

from collections.abc import Collection, Sequence
from math import inf
from typing import Literal, NamedTuple

from msgspec.structs import replace

from runvitals.streams.log.mutes import Mute
from runvitals.streams.notify.notices import Alert, AlertKey, Notice, Status, evidence_text, stays_firing
from runvitals.streams.notify.routes import Receiver
from runvitals.times import parse_time
from runvitals.verdicts import RECOVERED_BY, Incident, VerdictChange, needs_a_person

OUTAGE_WAIT_S = 15
"""An alarm that an outage or a chain's trouble would explain waits this long for one."""
RECOVERY_S = 15
"""Runs have this long to recover after an outage has ended."""

# A late receipt can still overturn a final verdict, and that is worth hearing.
_VERIFIED = {"verified_complete", "verified_applied"}
_UNPROVEN = {"pending", "accepted", "verifying"}

Reason = Literal["told", "over", "no_news", "history", "backlog", "muted", "waiting", "incident"]


class News(NamedTuple):
    """A record of the alert's own check, or one that `ends_its_run`."""

    change: VerdictChange
    late_s: float
    is_routed: bool
    is_backlog: bool
    """It is from well before this notifier's first start."""


class Cause(NamedTuple):
    """A spell of an outage, or of a chain's trouble, that the receiver was sent.

    Ended ones count, since the two topics are read in no common order.
    """

    check: str
    group: str
    agent: str | None
    """The only one whose alarms it explains."""
    began_at: float
    ended_at: float
    holds_until: float


class Facts(NamedTuple):
    """All else that bears on a decision."""

    now: float
    key: AlertKey
    receiver: Receiver
    max_late_s: float
    heard_checks: Collection[str]
    """Those whose incidents could reach the receiver."""
    mutes: Sequence[Mute]
    causes: Sequence[Cause]
    loop: VerdictChange | None
    """The run's loop alarm, held or firing."""

    def muted_until(self, change: VerdictChange | None) -> float:
        return max((mute.until for mute in self.mutes if change and mute.covers(change)), default=0)


class Decision(NamedTuple):
    reason: Reason
    alert: Alert
    notices: Sequence[Notice] = ()
    due_at: float | None = None
    """When to decide again. If it is infinite, that waits for its cause to end."""


def decide(alert: Alert, news: News | Notice | None, facts: Facts) -> Decision:
    """`news` may be a notice that a mute has recalled unsent, or None if only time or the mutes moved."""
    if news is None:
        return _review(alert, facts)
    if isinstance(news, Notice):
        return _unsay(alert, news, facts)
    if AlertKey.of(news.change) != facts.key:
        return _follow_run(alert, news.change, facts)
    if not news.is_routed:
        return _close(alert, news.change, facts)
    return _offer(alert, news, facts)


def _offer(alert: Alert, news: News, facts: Facts) -> Decision:
    change = news.change
    if alert.told and not alert.held and _repeats(change, alert.told):
        return Decision("no_news", alert)
    # History never counts towards an incident, so a late one has only waited for the workers.
    if not isinstance(change, Incident) and (news.late_s > facts.max_late_s or parse_time(change.at) == 0):
        # If the run comes to be on time, the fold says again what still stands.
        return _close(alert, change, facts)._replace(reason="history")
    is_muted_note = not needs_a_person(change.severity) and facts.muted_until(change)
    if not stays_firing(change) and (news.is_backlog or is_muted_note):
        return _close(alert, change, facts)._replace(reason="backlog" if news.is_backlog else "muted")
    owed: Sequence[Notice] = ()
    if alert.held and not stays_firing(alert.held) and alert.held.to != change.to:
        # A waiting `once` has to make room, and would otherwise be lost.
        _, alert, owed, _ = _review(replace(alert, wait_until=0), facts)
    alert = replace(alert, held=change, late_s=news.late_s, wait_until=_wait_until(alert, change, facts))
    if news.is_backlog:
        return Decision("backlog", alert, owed, facts.now)
    decision = _review(alert, facts)
    return decision._replace(notices=[*owed, *decision.notices])


def _repeats(change: VerdictChange, told: VerdictChange) -> bool:
    """An effect that yet another run repeats is news, though the verdict is the same."""
    is_same = change.previous == change.to == told.to and change.severity == told.severity
    return is_same and (stays_firing(change) or not isinstance(change, Incident))


def _wait_until(alert: Alert, change: VerdictChange, facts: Facts) -> float:
    if not any(check in facts.heard_checks for check in suspects(change)):
        return 0
    return alert.wait_until if alert.held and alert.wait_until > facts.now else facts.now + OUTAGE_WAIT_S


def ends_its_run(change: VerdictChange) -> bool:
    """Only such a record bears on the run's other alerts, some of which get no last record of their own."""
    return change.check == "loop" and (change.to == "ended" or "run_closed" in change.evidence)


def _follow_run(alert: Alert, change: VerdictChange, facts: Facts) -> Decision:
    latest = alert.held or alert.told
    # `deadline_exceeded` outlives the run's stop, but from then on there is nothing to wait for.
    if "run_closed" in change.evidence or (latest and latest.to == "deadline_exceeded"):
        return _close(alert, change, facts)
    return Decision("no_news", alert)


def _unsay(alert: Alert, unsent: Notice, facts: Facts) -> Decision:
    """The receiver still knows only what came before the notice."""
    before, opened = unsent.closes, unsent.change
    if facts.receiver.keeps_paging:
        # Its request may be under way, so the review takes this alert back as well as the one before.
        if not stays_firing(opened) and needs_a_person(opened.severity):
            alert = replace(alert, told=None, held=alert.held or opened)
        decision = _review(alert, facts)
        taken_back = [Notice("muted", before, before)] if before else []
        return decision._replace(notices=[*taken_back, *decision.notices])
    if alert.told and alert.told.id == opened.id:
        alert = replace(
            alert, told=before, held=alert.held or (opened if needs_a_person(opened.severity) else None)
        )
    return _review(alert, facts)


def _review(alert: Alert, facts: Facts) -> Decision:
    """Tell what is held, drop it, or say when to look again."""
    firing, notices = alert.firing, []
    told_muted_until = facts.muted_until(firing)
    alert = replace(alert, muted=bool(told_muted_until))
    if firing and alert.muted and facts.receiver.keeps_paging:
        notices = [Notice("muted", firing, firing)]
        alert = replace(alert, told=None, held=alert.held or firing)
    held = alert.held
    if held is None:
        return Decision("muted" if alert.muted else "over", alert, due_at=told_muted_until or None)
    muted_until, explained_until = facts.muted_until(held), _explained_until(held, alert.late_s, facts)
    if alert.wait_until > facts.now:
        return Decision("muted" if muted_until else "waiting", alert, notices, alert.wait_until)
    if (due_at := max(muted_until, explained_until)) <= facts.now:
        opening = Notice("firing" if stays_firing(held) else "once", held, alert.firing)
        told = held if needs_a_person(held.severity) else None
        return Decision("told", Alert(told=told), [*notices, opening])
    reason: Reason = "muted" if muted_until else "incident"
    if stays_firing(held) or explained_until <= facts.now:
        return Decision(reason, replace(alert, wait_until=0), notices, due_at)
    dropped = _close(replace(alert, held=None), held, facts)
    return Decision(reason, dropped.alert, [*notices, *dropped.notices])


def suspects(alarm: VerdictChange) -> dict[str, str]:
    """By check, the groups whose trouble would explain the alarm: the tool it failed on, and its chain."""
    if alarm.check not in ("loop", "stop") or not needs_a_person(alarm.severity):
        return {}
    # A loop of good answers names a tool too, but no error.
    tool = evidence_text(alarm, "error_class") and evidence_text(alarm, "tool")
    chain = alarm.parent_run_id and evidence_text(alarm, "chain")
    return {check: group for check, group in (("tool", tool), ("chain", chain)) if group}


def _explained_until(alarm: VerdictChange, late_s: float, facts: Facts) -> float:
    """A lasting alarm from within its cause is held until a little after it, and a `once` for ever."""
    # A run that loops on a dead tool for long enough stalls too, which is no further news.
    groups = suspects((facts.loop or alarm) if alarm.to == "stalled" else alarm)
    arrived_at = parse_time(alarm.at) + late_s
    since = [
        cause
        for cause in facts.causes
        if groups.get(cause.check) == cause.group
        and cause.agent in (None, alarm.agent)
        and cause.ended_at >= arrived_at
    ]
    if not any(cause.began_at < arrived_at + 1 for cause in since):  # `late_s` is rounded down
        return 0
    return max(cause.holds_until for cause in since) if stays_firing(alarm) else inf


def _close(alert: Alert, change: VerdictChange, facts: Facts) -> Decision:
    """This verdict is not for the receiver, so whatever it was told before is over."""
    told, held, is_resolved = alert.told, alert.held, change.to == "resolved"
    notices = []
    # A run that starts again has still failed, so a `once` that is waiting keeps its turn.
    is_owed = held and not stays_firing(held) and not is_resolved and change.to not in _VERIFIED
    is_owed = is_owed and not facts.muted_until(held)  # after a mute, only what still stands is told
    if told and (alert.firing or change.to in _VERIFIED or (is_resolved and facts.receiver.keeps_once_open)):
        is_muted = (alert.muted and is_resolved) or facts.muted_until(told)
        if facts.receiver.keeps_paging or not is_muted:
            notices = [Notice(_ending(told, change), change, told)]
    if is_owed:
        return Decision("waiting", replace(alert, told=None, muted=False), notices, alert.wait_until)
    return Decision("over", Alert(), notices)


def _ending(told: VerdictChange, change: VerdictChange) -> Status:
    cleared_by = change.evidence.get("cleared_by")
    if change.to == "expired":
        return "expired"
    if change.to == "resolved":
        return "resolved"
    if needs_a_person(change.severity) or change.to == told.to or change.to in _UNPROVEN:
        return "changed"
    if change.to == "ended" or (change.check, change.to) == ("stop", "uncertain"):
        return "ended"
    if cleared_by == "lease" or (told.to == "stuck_loop" and cleared_by not in RECOVERED_BY):
        return "covered"
    return "recovered"
