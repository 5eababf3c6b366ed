"""The client: where runs are reported, and the way to start one."""

from collections.abc import Callable
from typing import Self, Unpack

from runvitals.client.channel import Channel, Outlet, catch_sigterm
from runvitals.client.clock import Clock
from runvitals.client.containment import contained, log
from runvitals.client.delivery.http import Endpoint, HttpTransport, choose_destination
from runvitals.client.delivery.sender import Sender, Unsent
from runvitals.client.delivery.transport import Transport
from runvitals.client.reports import RunOptions
from runvitals.client.run import Run, current_run
from runvitals.client.values import Duration, as_number
from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings

MAX_QUEUE = 10_000
HEARTBEAT_S = 30
EXIT_FLUSH_S = 2
LONGEST_WAIT_S = 86_400


class Client:
    """Reports runs to `runvitals serve`, or straight to Kafka.

    It never raises into the agent, not even for unusable settings, which it logs. Only `flush` and
    `close` wait. One client serves a whole process, with all its threads, tasks and forks.
    With `send=False` nothing leaves the process, for a guard with no server.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        broker: str | KafkaSettings | None = None,
        digester: Digester | None = None,
        max_queue: int = MAX_QUEUE,
        heartbeat_s: Duration = HEARTBEAT_S,
        exit_flush_s: Duration = EXIT_FLUSH_S,
        send: bool = True,
    ) -> None:
        capacity = int(_setting("max_queue", max_queue, MAX_QUEUE, least=1))
        self._channel = Channel(
            _outlet_opener(url, token, broker, capacity) if send else lambda channel: Unsent(),
            Clock(),
            digester or Digester(),
            _setting("heartbeat_s", heartbeat_s, HEARTBEAT_S, least=0.01),
            _wait_s(exit_flush_s),
        )

    @property
    def dropped(self) -> int:
        """How many of this process's events will never arrive."""
        return self._channel.outlet.dropped

    def run(self, agent: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Start a run, or go on with the one that has this `run_id`. Inside another run it is a child."""
        return Run._start(self._channel, agent, options, current_run())

    def attach(self, run_id: str) -> Run:
        """A handle on a run that lives elsewhere, for a late outcome or to release a lease."""
        return Run(self._channel, {"run_id": run_id}, None)

    def flush(self, timeout_s: Duration = 5) -> bool:
        """Wait for the queue to empty, and return whether it did in time."""
        return bool(contained(self._channel.outlet.flush)(_wait_s(timeout_s)))

    def close(self, timeout_s: Duration = 5) -> bool:
        """Flush, then drop whatever is left or comes later."""
        return bool(contained(self._channel.outlet.close)(_wait_s(timeout_s)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()


def _outlet_opener(
    url: str | None, token: str | None, broker: str | KafkaSettings | None, capacity: int
) -> Callable[[Channel], Outlet]:
    """A forked child opens an outlet of its own, by the settings as they were read here."""
    try:
        destination = choose_destination(url, token, broker)
    except Exception as error:
        cause = str(error) if isinstance(error, RunvitalsError) else "the URL, token and broker must be text"
        log.error("runvitals: no events will be sent: %s", cause)
        return lambda channel: Unsent(cause)
    catch_sigterm()
    return lambda channel: Sender(
        _transport_to(destination, channel), capacity, channel.pulse, channel.heartbeat_s
    )


def _transport_to(destination: Endpoint | KafkaSettings, channel: Channel) -> Transport:
    if isinstance(destination, Endpoint):
        return HttpTransport(destination, channel.pass_on)
    from runvitals.client.delivery.kafka import KafkaTransport  # needs the `kafka` extra

    return KafkaTransport(destination)


def _setting(name: str, value: object, default: float, least: float) -> float:
    number = as_number(value)
    if number is None or number < least:
        log.warning("runvitals: %s must be a number from %g up; using %g", name, least, default)
        return default
    return number


def _wait_s(value: object) -> float:
    seconds = as_number(value)
    return LONGEST_WAIT_S if seconds is None else min(max(seconds, 0), LONGEST_WAIT_S)
