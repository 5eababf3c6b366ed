"""Feeds the notifier from the store."""

from functools import partial

from runvitals.streams.log.lateness import Judged
from runvitals.streams.notify.dispatch import CHANGES_PER_TRANSACTION
from runvitals.streams.notify.notices import AlertKey
from runvitals.streams.notify.notifier import Notifier
from runvitals.streams.server.view.reader import Reader
from runvitals.streams.server.view.view import READ_BATCH, View
from runvitals.streams.storage.incidents import standing_alarms
from runvitals.streams.storage.store import Store, StoredVerdict


async def relay(view: View, notifier: Notifier) -> None:
    """The notifier keeps its place in the log, so what came while the server was down is still told."""
    view.mute_listeners.append(notifier.mute)
    view.update_listeners.append(notifier.hear_of_members)
    notifier.mute(await view.in_store(Store.mutes))
    if saved := notifier.positions():
        offsets = {partition: saved.get(f"{view.log_id}.{partition}", 0) for partition in view.next_offsets}
        # A place beyond the end was in a topic that has since been made anew.
        reader = Reader(view, {p: offset for p, offset in offsets.items() if offset <= view.next_offsets[p]})
    else:
        reader = Reader.at(view, "now")
        await _tell_what_stands(view, notifier, reader)
        await notifier.accept([], _places(view, reader))
    async for batch in reader.batches():
        await notifier.accept(_judged(batch), _places(view, reader))


async def _tell_what_stands(view: View, notifier: Notifier, reader: Reader) -> None:
    """A new notifier needs none of the rest of history, and what is new goes first meanwhile."""
    last, has_news = view.position, set[AlertKey]()
    positions = [position for position in await view.query(standing_alarms) if position <= last]
    for first in range(0, len(positions), CHANGES_PER_TRANSACTION):
        part = positions[first : first + CHANGES_PER_TRANSACTION]
        standing = await view.in_store(partial(Store.verdicts_at, positions=part))
        news = [stored for stored, _ in await reader.read(READ_BATCH)]
        standing = [stored for stored in standing if AlertKey.of(stored.change) not in has_news]
        has_news.update(AlertKey.of(stored.change) for stored in news)
        await notifier.accept(_judged(standing + news), {})


def _judged(batch: list[StoredVerdict]) -> list[Judged]:
    return [Judged(stored.change, stored.late_s) for stored in batch]


def _places(view: View, reader: Reader) -> dict[str, int]:
    return {f"{view.log_id}.{partition}": offset for partition, offset in ({0: 0} | reader.offsets).items()}
