"""Records the golden histories. Run it only with a release installed: its output is what that release did."""

import base64
import lzma
import sys
from pathlib import Path

import orjson

from runvitals.tables.codec import encode_run
from runvitals.tables.fold import apply_event, finish
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.verdicts import encode_verdict
from runvitals.wire import encode_event
from tests.support.random_history import HASTY_POLICY, random_history


def record(seed):
    """Many short histories, so that one changed rule leaves most of them comparable."""
    policy = HASTY_POLICY if seed % 3 else DEFAULT_POLICY
    arrivals, changes, run = random_history(seed, length=24), [], None
    for number, (event, observed_at) in enumerate(arrivals, start=1):
        run = apply_event(run, event, observed_at, policy, changes)
        if number == 12:
            halfway = {
                "events": number,
                "verdicts": len(changes),
                "state": base64.b64encode(encode_run(run)).decode(),
            }
    finish(run, arrivals[-1].observed_at + 1000, changes)
    return {
        "policy": policy.document(),
        "events": [encode_event(*arrival).decode() for arrival in arrivals],
        "verdicts": [encode_verdict(change).decode() for change in changes],
        "halfway": halfway,
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(lzma.compress(orjson.dumps([record(seed) for seed in range(150)])))
