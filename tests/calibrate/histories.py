"""Made-up runs whose truth is known, as lists of event dicts."""

import json

from runvitals.streams.analysis.calibrate.calibration import calibrate
from runvitals.streams.analysis.calibrate.history import read_history
from runvitals.streams.analysis.calibrate.labels import Label
from runvitals.streams.log import Arrival
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.wire import event_from_fields

NOON = 1_767_268_800


def run(run_id, steps, *, task_class=None, gap_s=0, cause="natural", start=NOON, **started):
    """`steps` are the fields of each event, an action unless they say otherwise. No `gap_s`, no clock."""
    at = start if gap_s else 0
    events = [{"type": "run_started", "ts": at, "task_class": task_class, "expects_outcome": False} | started]
    for step in steps:
        at += step.get("after_s", gap_s)
        events.append({"type": "action", "tool": "search", "tokens": 100, "ts": at} | step)
    if cause:
        events.append({"type": "run_stopped", "ts": at + gap_s, "cause": cause})
    return [event | {"run_id": run_id} for event in events]


def marked(events, check, feedback="false_alarm", *, subject=None, after_s=1):
    """With a resolution, in the first run's name, after everything else."""
    latest = max(event["ts"] for event in events)
    fields = {"check": check, "subject": subject, "by": "ana", "feedback": feedback}
    return [
        *events,
        {"type": "resolution", "run_id": events[0]["run_id"], "ts": latest and latest + after_s, **fields},
    ]


def fresh(count, name="step"):
    return [{"signature": f"{name}-{n}", "result": f"{name}-{n}"} for n in range(count)]


def same(count):
    return [{"tool": "poll", "signature": "poll", "result": "pending"}] * count


def many(count, name, steps, **options):
    return [event for n in range(count) for event in run(f"{name}-{n}", steps, **options)]


def labels_by_name(events, onset_step=4):
    """Runs whose id begins with `stuck` or `fine` are labelled so."""
    labels = []
    for run_id in dict.fromkeys(event["run_id"] for event in events):
        if run_id.startswith("stuck"):
            labels.append(Label(run_id, "stuck", onset_step, "labels"))
        elif run_id.startswith("fine"):
            labels.append(Label(run_id, "fine", None, "labels"))
    return labels


def pollers(task_class=None, name="", **options):
    """Healthy runs poll 5 times, which the defaults take for a loop. Stuck ones poll 20 times."""
    options |= {"task_class": task_class}
    return [
        *many(25, f"fine{name}", fresh(3) + same(5) + fresh(3, "then"), **options),
        *many(12, f"stuck{name}", fresh(3) + same(20), cause="step_cap", **options),
    ]


def arrivals(events):
    return [Arrival(event_from_fields(dict(event)), event["ts"]) for event in events]


def calibrated(events, labels=None, *, start=DEFAULT_POLICY, budget=0.01, **options):
    labels = labels_by_name(events) if labels is None else labels
    return calibrate(read_history(arrivals(events), labels), start, budget, **options)


def write_history(folder, events):
    """Returns the arguments by which the command reads it."""
    (folder / "events.ndjson").write_text("".join(json.dumps(event) + "\n" for event in events))
    rows = [f"{label.run_id},{label.truth},{label.onset_step or ''}\n" for label in labels_by_name(events)]
    (folder / "labels.csv").write_text("run_id,label,onset_step\n" + "".join(rows), encoding="utf-8")
    return [str(folder / "events.ndjson"), "--labels", str(folder / "labels.csv")]
