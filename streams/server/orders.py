"""The orders that wait for their run's next delivery. Every server learns of them from the log."""

import time
from collections.abc import Sequence

from runvitals.events import ORDER_LAPSES_S, Event, GuardActed, Order
from runvitals.streams.log import Arrival
from runvitals.streams.storage.store import Store, stored_arrival


class WaitingOrders:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str | None], tuple[Order, float]] = {}
        """Oldest first, by run and order, with when each lapses."""

    def add(self, arrivals: Sequence[Arrival]) -> None:
        for event, observed_at in arrivals:
            if type(event) is Order and observed_at + ORDER_LAPSES_S > time.time():
                self._waiting[event.run_id, event.order_id] = event, observed_at + ORDER_LAPSES_S
            elif type(event) is GuardActed:
                self._waiting.pop((event.run_id, event.order_id), None)

    def for_runs_of(self, events: Sequence[Event]) -> list[Order]:
        """An answer can be lost, so an order is given until a guard says that it has acted on it."""
        if not self._waiting:
            return []
        now, run_ids = time.time(), {event.run_id for event in events}
        self._waiting = {key: waiting for key, waiting in self._waiting.items() if waiting[1] > now}
        return [order for order, _ in self._waiting.values() if order.run_id in run_ids]


def recent_orders(store: Store) -> list[Arrival]:
    """With what guards did about them, for a server that has just started."""
    query = (
        "SELECT body, observed_at FROM events"
        " WHERE observed_at > ? AND +type IN ('order', 'guard_acted') ORDER BY observed_at, position"
    )
    return [stored_arrival(*row) for row in store.db.execute(query, (time.time() - ORDER_LAPSES_S,))]
