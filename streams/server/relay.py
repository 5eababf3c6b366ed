"""Feeds the notifier from the view."""

from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.records.lateness import Judged
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.server.view.view import View


async def relay(view: View, notifier: Notifier) -> None:
    """The notifier keeps its place in the log, so what came while the server was down is still told."""
    notifier.mute(list(view.index.mutes))
    view.mute_listeners.append(notifier.mute)
    saved = notifier.positions()
    offsets = {partition: saved.get(_source(view, partition), 0) for partition in view.next_offsets}
    # A place beyond the end was in a topic that has since been made anew.
    reader = Reader(view, {p: offset for p, offset in offsets.items() if offset <= view.next_offsets[p]})
    async for batch in reader.batches():
        judged = [Judged(stored.change, stored.late_s) for stored in batch]
        await notifier.accept(judged, {_source(view, p): offset for p, offset in reader.offsets.items()})


def _source(view: View, partition: int) -> str:
    return f"{view.log_id}.{partition}"
