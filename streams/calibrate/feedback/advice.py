"""Remedies in words, which the page, the terminal, the report and the JSON share."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from runvitals.streams.calibrate.feedback.remedies import Remedies, Remedy
from runvitals.streams.calibrate.policy_file import as_toml
from runvitals.streams.calibrate.wording import listed
from runvitals.streams.terminal import counted
from runvitals.verdicts import Incident

_DOES = {"dropped": "drops", "added": "adds", "moved": "changes the time of"}


def remedied_text(remedies: Remedies) -> str | None:
    """A whole policy, since `policy apply` replaces the one in force."""
    if remedies.policy == remedies.start:
        return None
    return as_toml(remedies.policy, f"which is {remedies.start.id} changed so as to prevent false alarms")


def title(remedy: Remedy) -> str:
    names = defaultdict[str, dict[str, None]](dict)
    for mark in remedy.marks:
        run_id, check, subject = mark.key
        names[mark.verdict or f"{check} alarm"][" in ".join(filter(None, (subject, run_id)))] = None
    return "; ".join(f"{verdict} of {listed(list(own))}" for verdict, own in names.items())


def sentences(remedy: Remedy, remedies: Remedies) -> Iterator[str]:
    first = remedy.marks[0]
    if remedy.outcome == "not_raised":
        yield f"The policy {remedies.start.id} does not raise this on the events that are kept."
    elif remedy.outcome == "not_searched":
        yield "The search reached its limit before it came to this."
    elif remedy.outcome == "no_setting":
        yield (
            "No setting would have prevented this. "
            f'To be told of no {first.verdict} at all, set severity.{first.key[1]}.{first.verdict} to "info".'
        )
    else:
        yield f"Change {', and '.join(map(str, remedy.edits))}."
        if remedy.may_return:
            yield "That is enough so far, but the trouble had not ended, so the alarm may yet come."
        yield from _of_effects(remedy, remedies.runs)


def describe(remedies: Remedies) -> dict[str, Any]:
    """docs/calibration.md describes the fields."""
    return {
        "from": remedies.start.id,
        "runs": remedies.runs,
        "found": [_described(remedy, remedies) for remedy in remedies.found],
        "policy": remedied_text(remedies),
    }


def _of_effects(remedy: Remedy, runs: int) -> Iterator[str]:
    if remedy.effects is None:
        yield "There was no time to find what else it changes. `runvitals calibrate` has no such limit."
        return
    if not remedy.effects:
        yield f"It changes no other alarm in {counted(runs, 'run')}."
    names = defaultdict(list)
    for kind, alarm, was_real in remedy.effects:
        names[not was_real, kind, alarm.to].append(
            alarm.group if isinstance(alarm, Incident) else alarm.run_id
        )
    for (is_unmarked, kind, verdict), own in sorted(names.items()):
        alarms = counted(len(own), f"{verdict} alarm") + ("" if is_unmarked else " marked real")
        where = listed(list(dict.fromkeys(own)))
        yield f"Among {counted(runs, 'run')}, it also {_DOES[kind]} {alarms}: {where}."


def _described(remedy: Remedy, remedies: Remedies) -> dict[str, Any]:
    effects = remedy.effects
    return {
        "outcome": remedy.outcome,
        "title": title(remedy),
        "advice": list(sentences(remedy, remedies)),
        "changes": [edit.as_json() for edit in remedy.edits],
        "also": None
        if effects is None
        else {kind: sum(one.kind == kind for one in effects) for kind in _DOES},
        "loses_real": remedy.real_alarms_lost,
    }
