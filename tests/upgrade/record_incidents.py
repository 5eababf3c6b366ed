"""Records the golden fleets. Run it only with 7f5dca3 installed: its output is what that release did."""

import base64
import lzma
import sys
from pathlib import Path

import orjson

from runvitals.streams.records.signals import SIGNAL_RECORD
from runvitals.tables.across.group_table import GroupTable
from runvitals.tables.across.signalling import Signaller
from runvitals.tables.keyed import KeyedTable
from runvitals.tables.run_table import RunFold
from runvitals.verdicts import encode_verdict
from runvitals.wire import encode_event
from tests.support.random_fleet import FLEET_POLICY, random_fleet


def saved(table):
    return {key: base64.b64encode(table.packed(key).state).decode() for key in table.states}


def record(seed):
    arrivals, signaller, incidents = random_fleet(seed, length=160), Signaller(FLEET_POLICY), []
    runs, groups = KeyedTable(RunFold(FLEET_POLICY, signaller)), GroupTable()
    for number, (event, observed_at) in enumerate(arrivals, start=1):
        runs.feed(event.run_id, event, observed_at)
        runs.fire_due(observed_at)
        groups.waiting.add(signaller.take())
        groups.advance(observed_at // 1)
        incidents += groups.take_changes()
        if number == 80:
            waiting = SIGNAL_RECORD.encode((list(groups.waiting), {0: int(groups.judged_until)}))
            halfway = {"events": number, "incidents": len(incidents)}
            halfway |= {"runs": saved(runs), "groups": saved(groups)}
            halfway["waiting"] = base64.b64encode(waiting).decode()
    return {
        "policy": FLEET_POLICY.document(),
        "events": [encode_event(*arrival).decode() for arrival in arrivals],
        "incidents": [encode_verdict(incident).decode() for incident in incidents],
        "halfway": halfway,
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(lzma.compress(orjson.dumps([record(seed) for seed in range(20)])))
