"""What a message for people says, whatever carries it."""

from collections import defaultdict
from typing import NamedTuple

from runvitals.amounts import tokens_and_dollars
from runvitals.streams.notify.notices import Notice, Status, evidence_text
from runvitals.verdicts import SEVERITY_RANK, Incident, VerdictChange

SHOWN_IN_FULL = 5
MAX_GROUPS = 15  # two blocks each, and Slack refuses a message of over 50
NAMED_RUNS = 3

_ENDINGS: dict[Status, str] = {
    "recovered": "✅ Recovered from {}",
    "covered": "⏸️ {} is on hold, and no progress was seen",
    "ended": "⏹️ The run ended while in {}",
    "changed": "🔄 {} has changed",
    "resolved": "☑️ {} was resolved by a person",
    "muted": "🔇 {} was muted",
    "expired": "⌛ {} expired, and is no longer watched",
}
_MARKS = {"critical": "🔴 Critical", "warning": "🟠 Warning", "info": "🔵 Note", "ok": "🔵 Note"}


class Paragraph(NamedTuple):
    lines: list[str]
    about: VerdictChange
    """The change that it tells of or, if it sums up several, the first."""
    is_summary: bool = False


class Digest(NamedTuple):
    headline: str
    paragraphs: list[Paragraph]
    total: str | None = None
    """Only a storm is counted."""


def digest(notices: list[Notice]) -> Digest:
    more = f", and {len(notices) - 1} more" if len(notices) > 1 else ""
    headline = one_line(_heading(most_urgent(notices)) + more)
    if len(notices) <= SHOWN_IN_FULL:
        return Digest(headline, [_in_full(notice) for notice in notices])
    # A paragraph for each kind of news, worst first, so that one critical run is not lost among warnings.
    groups: dict[tuple[object, ...], list[Notice]] = defaultdict(list)
    for notice in notices:
        own = notice.id if isinstance(notice.trouble, Incident) else None
        groups[_title(notice), notice.change.agent, evidence_text(notice.trouble, "tool"), own].append(notice)
    ranked = sorted(groups.values(), key=lambda group: (_urgency(group[0]), len(group)), reverse=True)
    shown = [_in_full(group[0]) if len(group) == 1 else _summary(group) for group in ranked[:MAX_GROUPS]]
    left_out = sum(len(group) for group in ranked[MAX_GROUPS:])
    total = f"{len(notices)} changes" + (f", of which {left_out} are not shown" if left_out else "")
    return Digest(headline, shown, total)


def most_urgent(notices: list[Notice]) -> Notice:
    return max(notices, key=_urgency)


def place(change: VerdictChange) -> str:
    return f"{change.check} {change.group}" if isinstance(change, Incident) else f"run {change.run_id}"


def facts(change: VerdictChange) -> list[tuple[str, str]]:
    is_incident = isinstance(change, Incident)
    known = [
        ("runs", change.evidence.get("runs") if is_incident else None),
        ("first run", change.run_id if is_incident else None),
        ("agent", change.agent),
        (change.check, change.subject),
        *((name, evidence_text(change, name)) for name in ("tool", "error_class", "owner")),
        ("cost", cost(change)),
        *change.labels.items(),
        ("at", f"{change.at[:19]}Z"),
    ]
    return [(name, str(value)) for name, value in known if value]


def facts_line(change: VerdictChange) -> str:
    return " · ".join(f"{name}: {value}" for name, value in facts(change))


def cost(*changes: VerdictChange) -> str | None:
    """What loops have spent on nothing."""
    tokens, usd = (_total(changes, f"{unit}_since_evidence") for unit in ("tokens", "usd"))
    spent = tokens_and_dollars(round(tokens) or None, usd or None)
    return f"{spent} since the last new evidence" if spent else None


def one_line(text: str) -> str:
    """With no breaks of its own, so that a name cannot forge a line."""
    return " ".join(text.split())


def _total(changes: tuple[VerdictChange, ...], figure: str) -> float:
    return sum(value for change in changes if isinstance(value := change.evidence.get(figure), int | float))


def _in_full(notice: Notice) -> Paragraph:
    change, lines = notice.change, [_heading(notice)]
    if notice.opens:
        lines += [change.reason, f"Next: {change.next_action}", *_if_inferred(change)]
    elif change.to != notice.trouble.to:
        lines.append(f"Now {change.to}: {change.reason}")
    return Paragraph(lines, change)


def inference(change: VerdictChange) -> str | None:
    """For a verdict that rests on no receipt."""
    if not change.evidence.get("inferred"):
        return None
    line = evidence_text(change, "policy_line")
    return "Inferred from its calls alone." + (
        f" If that is wrong, add to the policy: {line}" if line else ""
    )


def _if_inferred(change: VerdictChange) -> list[str]:
    return [said] if (said := inference(change)) else []


def _summary(group: list[Notice]) -> Paragraph:
    first = group[0]
    runs = {notice.change.run_id: notice.change for notice in group}
    count = f"{len(runs)} runs" if len(runs) > 1 else f"one run, {len(group)} times"
    agent = f" ({first.change.agent})" if first.change.agent else ""
    more = f" and {len(runs) - NAMED_RUNS} more" if len(runs) > NAMED_RUNS else ""
    lines = [f"{_title(first)} in {count}{agent}", ", ".join(list(runs)[:NAMED_RUNS]) + more]
    if first.opens:
        lines += [f"The first: {first.change.reason}", f"Next: {first.change.next_action}"]
        lines += _if_inferred(first.change)
        if tool := evidence_text(first.change, "tool"):
            errors = {evidence_text(change, "error_class") or "an error" for change in runs.values()}
            lines.append(f"Last failed on {tool}: {', '.join(sorted(errors)[:NAMED_RUNS])}")
        if spent := cost(*runs.values()):
            lines.append(f"Together: {spent}")
    return Paragraph(lines, first.change, is_summary=True)


def _heading(notice: Notice) -> str:
    return f"{_title(notice)} in {place(notice.change)}"


def _title(notice: Notice) -> str:
    if notice.opens:
        return f"{_MARKS[notice.change.severity]}: {notice.change.to}"
    return _ENDINGS[notice.status].format(notice.trouble.to)


def _urgency(notice: Notice) -> tuple[bool, int, bool]:
    return notice.opens, SEVERITY_RANK[notice.trouble.severity], isinstance(notice.trouble, Incident)
