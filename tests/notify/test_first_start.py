"""A notifier's first start, on a store that has a history."""

import asyncio
import time
from contextlib import closing

from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.notify.routes_file import parse_routes
from runvitals.streams.server import relay
from runvitals.streams.server.backends.stored_fold import Delivery, StoredFold
from runvitals.streams.server.backends.writer import open_writer
from runvitals.wire import event_from_fields
from tests.server.scenes import event, finished, looping
from tests.storage.embedded import Embedded
from tests.support.notifying import TO_HOOK, slack_receivers, until


async def test_it_reads_only_what_stands_and_a_new_alarm_waits_for_little_of_that(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "CHANGES_PER_TRANSACTION", 2)
    notifier = Notifier(parse_routes(slack_receivers("hook") + TO_HOOK), tmp_path / "outbox.sqlite3")
    with closing(Embedded(tmp_path, now=time.time())) as server, closing(notifier):
        server.send(*(each for number in range(50) for each in finished(f"fine-{number}")))
        server.send(*(each for number in range(10) for each in looping(f"old-{number}")))
        with open_writer(server.store, "log") as writer:
            fold, accept, given = StoredFold(writer.indexer, None), notifier.accept, []

            async def accept_while_news_comes(judged, positions):
                if not given:
                    news = [*looping("new"), event("progress", "old-9", progress="moved")]
                    delivery = Delivery(list(map(event_from_fields, news)), time.time())
                    await writer.write(lambda _: fold.turn([delivery], time.time()))
                given.extend((one.change.run_id, one.change.to) for one in judged)
                await accept(judged, positions)

            monkeypatch.setattr(notifier, "accept", accept_while_news_comes)
            relaying = asyncio.create_task(relay.relay(writer.view, notifier))
            await until(notifier.positions)
            relaying.cancel()
    alarms = [run_id for run_id, verdict in given if verdict == "stuck_loop"]
    assert alarms == [*(f"old-{n}" for n in range(4)), "new", *(f"old-{n}" for n in range(4, 9))]
    assert not any(run_id.startswith("fine") for run_id, _ in given)
