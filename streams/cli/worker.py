"""`runvitals worker`"""

import logging
import signal
import sys
import time

import click

from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options, topic_options
from runvitals.streams.cli.options import policy_option
from runvitals.tables.policy import Policy


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8788,
    envvar="RUNVITALS_WORKER_PORT",
    show_default=True,
    show_envvar=True,
    metavar="N",
    help="For /healthz, /readyz and /metrics. 0 picks a free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="RUNVITALS_WORKER_HOST",
    show_default=True,
    show_envvar=True,
    metavar="ADDRESS",
    help="The address of that port.",
)
@policy_option
@click.option(
    "--session-timeout",
    type=click.IntRange(1, 60),
    default=10,
    envvar="RUNVITALS_SESSION_TIMEOUT",
    show_default=True,
    show_envvar=True,
    metavar="SECONDS",
    help="How long the group waits for a dead worker before it moves that worker's runs.",
)
@click.option("--no-incidents", is_flag=True, help="Judge single runs only. Give it to all workers or none.")
@click.option("--verbose", is_flag=True, help="Also log what Faust and the Kafka client are doing.")
@topic_options
@kafka_options
def command(
    kafka: KafkaSettings,
    port: int,
    host: str,
    policy: Policy | None,
    session_timeout: int,
    no_incidents: bool,
    verbose: bool,
) -> None:
    """Run one Faust worker, which judges the events topic and writes the alerts and incidents topics.

    It creates missing topics. Start any number with the same --prefix, under a supervisor that restarts
    them: they share the partitions.
    """
    for number in (signal.SIGINT, signal.SIGTERM):  # until it has started, there is nothing to save
        signal.signal(number, lambda *_: sys.exit())
    from runvitals.streams.worker.process import run_worker

    _set_up_logging(verbose)
    run_worker(kafka, policy, host, port, session_timeout, not no_incidents)


def _set_up_logging(verbose: bool) -> None:
    logging.Formatter.converter = time.gmtime
    # The libraries log each retry as an error. What matters of that, the worker says once.
    libraries = logging.INFO if verbose else logging.CRITICAL
    source = "%(name)s: " if verbose else ""
    logging.basicConfig(
        format=f"%(asctime)s %(levelname)s {source}%(message)s",
        datefmt="%Y-%m-%dT%H:%M:%SZ",
        level=libraries,
    )
    logging.getLogger("runvitals.streams.worker.overrides").setLevel(libraries)  # Faust's subclasses log here
    logging.getLogger("runvitals").setLevel(logging.INFO)
