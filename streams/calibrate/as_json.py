"""The results for a program. docs/calibration.md describes the fields."""

from typing import Any

from runvitals.streams.calibrate.calibration import Calibration
from runvitals.streams.calibrate.caveats import caveats
from runvitals.streams.calibrate.edits import differences
from runvitals.streams.calibrate.feedback.advice import describe
from runvitals.streams.calibrate.recommendation import recommend
from runvitals.streams.calibrate.scores import score


def results(calibration: Calibration) -> dict[str, Any]:
    runs = calibration.history.runs
    return {
        "v": 1,
        "runs": len(runs),
        "budget": calibration.budget,
        "policy": calibration.chosen.id,
        "recommendation": recommend(calibration)._asdict(),
        "changes": [edit.as_json() for edit in differences(calibration.start, calibration.chosen)],
        "remedies": describe(calibration.remedies),
        "starting": score(runs, calibration.under_start.alarms),
        "held_out": score(runs, calibration.held_out),
        "choices": [
            {
                **group.section._asdict(),
                "candidates": len(candidates),
                "changes": choice.changes,
                "enough_labels": group.has_enough_labels,
                "held_out": score(group.runs, calibration.held_out),
            }
            for group, choice, candidates in calibration.groups
        ],
        "timings": [
            {**section._asdict(), "healthy_runs": runs, "timing": timing}
            for section, runs, timing in calibration.timings
        ],
        "alerts": {"starting": calibration.under_start.alerts, "calibrated": calibration.under_chosen.alerts},
        "caveats": caveats(calibration),
    }
