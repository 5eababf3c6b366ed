"""The options of every command that talks to Kafka. Importing this needs no extra."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from runvitals.kafka.settings import SASL_MECHANISMS, KafkaSettings

Command = Callable[..., Any]

_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(min=1)


def _option(flag: str, help: str, **details: Any) -> Callable[[Command], Command]:
    variable = "RUNVITALS_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, default=None, help=help, **details)


_CONNECTION = [
    _option(
        "--broker",
        f"Kafka's address, or several with commas. Default {KafkaSettings.broker}.",
        metavar="HOST:PORT",
    ),
    _option("--prefix", f"Names the topics and the group. Default {KafkaSettings.prefix}.", metavar="NAME"),
    _option(
        "--tls/--no-tls", "Any TLS file implies it, and so does a PLAIN or OAuth login to another machine."
    ),
    _option("--tls-ca", "The authorities to trust, in place of the system's.", type=_FILE),
    _option("--tls-cert", "A client certificate.", type=_FILE),
    _option("--tls-key", "The key of the client certificate.", type=_FILE),
    _option("--sasl-mechanism", f"One of {', '.join(SASL_MECHANISMS)}. Default PLAIN.", metavar="NAME"),
    # The password has no flag, because any user of a machine can list its command lines.
    _option("--sasl-username", "Log in, with the password in RUNVITALS_SASL_PASSWORD.", metavar="NAME"),
    _option("--oauth-url", "Get tokens there, with that login as the client's id and secret.", metavar="URL"),
    _option("--oauth-scope", "The scope to ask for.", metavar="TEXT"),
    _option("--oauth-token-file", "Read a token from this file at each connection.", type=_FILE),
    _option("--oauth-extensions", "To send with the token.", metavar="NAME=VALUE,..."),
    _option("--msk-region", "Log in to Amazon MSK by IAM. Needs the msk extra.", metavar="REGION"),
]
_CREATION = [
    _option("--partitions", "Of an events topic that is missing. Default 24.", type=_COUNT, metavar="N"),
    _option("--replication", "Of missing topics. Default 3, or one a broker.", type=_COUNT, metavar="N"),
]


def kafka_options(command: Command) -> Command:
    """Hands the command `kafka: KafkaSettings`."""

    @functools.wraps(command)
    def with_settings(*args: Any, **options: Any) -> Any:
        given = {setting.name: options.pop(setting.name, None) for setting in fields(KafkaSettings)}
        return command(*args, kafka=KafkaSettings.from_env(**given), **options)

    return _with(_CONNECTION, with_settings)


def topic_options(command: Command) -> Command:
    """Goes above `kafka_options` on a command that creates topics."""
    return _with(_CREATION, command)


def broker_was_named() -> bool:
    """Whether the running command was given --broker or RUNVITALS_BROKER."""
    return click.get_current_context().params["broker"] is not None


def _with(options: list[Callable[[Command], Command]], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command
