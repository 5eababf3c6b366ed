"""The notifier's Prometheus metrics."""

import time
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from runvitals.streams.notify.delivery import ReceiverDelivery
from runvitals.streams.notify.outbox import Outbox

_PREFIX = "runvitals_notify_"
_OUTCOMES = {"delivered": "Notices delivered", "failures": "Requests failed", "dropped": "Notices given up"}


def notifier_metrics(
    deliveries: Sequence[ReceiverDelivery], outbox: Outbox, suppressed: Mapping[str, int]
) -> Iterator[Metric]:
    now, labels = time.time(), ["receiver"]
    pending = GaugeMetricFamily(f"{_PREFIX}pending", "Notices not yet delivered", labels=labels)
    age = GaugeMetricFamily(f"{_PREFIX}oldest_pending_seconds", "Age of the oldest of them", labels=labels)
    failing = GaugeMetricFamily(f"{_PREFIX}failing", "1 if the last request failed", labels=labels)
    outcomes = {
        name: CounterMetricFamily(_PREFIX + name, text, labels=labels) for name, text in _OUTCOMES.items()
    }
    for delivery in deliveries:
        count, oldest = outbox.backlog(delivery.name)
        pending.add_metric([delivery.name], count)
        age.add_metric([delivery.name], now - (oldest or now))
        failing.add_metric([delivery.name], delivery.failing_since is not None)
        for name, counter in outcomes.items():
            counter.add_metric([delivery.name], delivery.outcomes[name])
    silenced = CounterMetricFamily(
        f"{_PREFIX}suppressed", "Routed verdicts not told at once", labels=["reason"]
    )
    for reason, total in suppressed.items():
        silenced.add_metric([reason], total)
    stuck = GaugeMetricFamily(
        f"{_PREFIX}store_failing", "1 while the outbox cannot be written", value=outbox.error is not None
    )
    yield from (pending, age, failing, *outcomes.values(), silenced, stuck)
