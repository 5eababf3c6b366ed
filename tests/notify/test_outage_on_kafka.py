"""The promise of one page, through two real workers and `runvitals notify`."""

import json
import time
from contextlib import closing
from math import inf

import pytest

from runvitals.streams.notify.outbox import Outbox
from runvitals.streams.sqlite_files import OUTBOX_FILE
from tests.support.broker_records import Records
from tests.support.notify_process import notify
from tests.support.notifying import TO_HOOK, failing, failing_on_a_tool
from tests.support.processes import eventually
from tests.support.receivers import Mock
from tests.support.workers import running_workers

pytestmark = pytest.mark.slow

RUNS = 200
PAGER = f'[receiver.hook]\nkind = "pagerduty"\nrouting_key = "{"k" * 32}"\n'


def test_200_runs_on_one_dead_tool_are_one_page_and_one_recovery(tmp_path, kafka):
    """Half of them loop until the tool is back, and half give up. `-s` shows how long the page took."""
    (tmp_path / "policy.toml").write_text("outage_clear_s = 1")
    topic = Records(kafka)

    def publish(events):
        for event in events:
            topic.send(json.dumps(event), key=event["run_id"])

    with Mock(answer=202) as pager:
        (tmp_path / "routes.toml").write_text(f'{PAGER}url = "{pager.url}"\n{TO_HOOK}')
        with notify(tmp_path, kafka) as notifier, running_workers(kafka, tmp_path, policy="policy.toml"):
            for n in range(RUNS):
                if n == 4:
                    fifth_failed_at = time.monotonic()
                publish(failing_on_a_tool(f"r{n}") + (failing(f"r{n}") if n % 2 else []))
            spared = f'suppressed_total{{reason="incident"}} {RUNS}.0'
            eventually(lambda: spared in notifier.get("/metrics")[1], notifier.log)

            success = {"type": "action", "tool": "search", "signature": "same", "progress": "found"}
            publish(success | {"run_id": f"r{n}", "ts": time.time()} for n in range(0, RUNS, 2))
            eventually(lambda: len(pager.requests) > 1, notifier.log)
            notifier.process.terminate()
            notifier.process.wait()

    page, recovery = (json.loads(request.body) for request in pager.requests)
    assert page["payload"]["class"] == "outage"
    assert (recovery["event_action"], recovery["dedup_key"]) == ("resolve", page["dedup_key"])
    outbox = Outbox(tmp_path / "runvitals-data" / OUTBOX_FILE, 0)
    with closing(outbox.db):
        assert (outbox.due(inf, 1), outbox.backlog("hook")[0]) == ({}, 0), "more was still to be sent"
    print(f"paged {pager.requests[0].at - fifth_failed_at:.1f} s after the fifth run failed")
