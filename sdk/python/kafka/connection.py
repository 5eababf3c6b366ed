"""First contact with a cluster, and its failures put in one line.

aiokafka logs why it could not connect and raises only "unable to bootstrap", so we connect once ourselves.
"""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from runvitals.errors import RunvitalsError
from runvitals.kafka.oauth import NoToken
from runvitals.kafka.settings import KafkaSettings

CONNECT_TIMEOUT_S = 6.0
ANSWER_TIMEOUT_S = 30.0
HEAD_START_S = 1.0
"""For the address that answered last. Asking all of them each time would take as many TLS handshakes."""

_REFUSED_WHEN_STRICT = (85, 86, 89, 92)
"""OpenSSL's codes for a missing key identifier, or a CA's loose constraints or key usage."""

T = TypeVar("T")
_answered_last: dict[tuple[str, ...], str] = {}

# Without a handler, Python prints each of aiokafka's retries beside our one line.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


class KafkaUnavailable(RunvitalsError):
    """The cluster could not be reached, or did not do what was asked."""


class TopicForbidden(KafkaUnavailable):
    """Kafka's access rules do not allow it."""


class MissingTopic(RunvitalsError):
    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        super().__init__(f"Kafka at {settings.broker} has no topic {topic}; `runvitals worker` creates it")


@asynccontextmanager
async def answered(settings: KafkaSettings, timeout_s: float = ANSWER_TIMEOUT_S) -> AsyncIterator[None]:
    """Bounds a wait on the cluster, which aiokafka would often retry for ever."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise KafkaUnavailable(f"Kafka at {settings.broker} did not answer in {timeout_s:g} s") from None
    except errors.KafkaError as error:
        kind = TopicForbidden if isinstance(error, errors.TopicAuthorizationFailedError) else KafkaUnavailable
        raise kind(f"Kafka at {settings.broker} failed a request: {error}") from None


async def find_broker(settings: KafkaSettings) -> str:
    """The first of the configured addresses to answer."""
    address, _ = await _first_answer(settings, settings.addresses, [])
    return address


async def partition_counts(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    counts = await existing_topics(settings, topics)
    if missing := [topic for topic in topics if topic not in counts]:
        raise MissingTopic(settings, missing[0])
    return counts


async def existing_topics(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    """Asks in a way that never makes the broker create a topic, with its own unsuitable defaults."""
    _, metadata = await _first_answer(settings, settings.addresses, list(topics))
    counts = {}
    for described in metadata["topics"]:
        topic, error = described["topic"], errors.for_code(described["error_code"])
        if error is errors.NoError:
            counts[topic] = len(described["partitions"])
        elif error is not errors.UnknownTopicOrPartitionError:
            kind = TopicForbidden if error is errors.TopicAuthorizationFailedError else KafkaUnavailable
            raise kind(f"Kafka at {settings.broker} refused the topic {topic}: {error.message}")
    await _check_advertised(settings, metadata["brokers"])
    return counts


async def _check_advertised(settings: KafkaSettings, brokers: list[dict[str, Any]]) -> None:
    """A broker in a container often answers on one address and then names another that we cannot reach."""
    advertised = [
        f"[{each['host']}]:{each['port']}" if ":" in each["host"] else f"{each['host']}:{each['port']}"
        for each in brokers
    ]
    if advertised and set(advertised).isdisjoint(settings.addresses):
        try:
            await _first_answer(settings, advertised, [])
        except KafkaUnavailable as error:
            raise KafkaUnavailable(f"{error} (it is in advertised.listeners of {settings.broker})") from None


async def _first_answer(
    settings: KafkaSettings, addresses: list[str], topics: list[str]
) -> tuple[str, dict[str, Any]]:
    async def ask(address: str) -> tuple[str, dict[str, Any]]:
        if _answered_last.get(tuple(addresses), address) != address:
            await asyncio.sleep(HEAD_START_S)
        return await _ask(settings, address, topics)

    address, metadata = await first_success(map(ask, addresses), KafkaUnavailable)
    _answered_last[tuple(addresses)] = address
    return address, metadata


async def first_success(attempts: Iterable[Coroutine[Any, Any, T]], *tolerated: type[Exception]) -> T:
    """Runs them all at once. If every one fails, it raises the last failure."""
    tasks = [asyncio.create_task(attempt) for attempt in attempts]
    try:
        for done in asyncio.as_completed(tasks):
            try:
                return await done
            except tolerated as error:
                failure = error
        raise failure
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _ask(settings: KafkaSettings, address: str, topics: list[str]) -> tuple[str, dict[str, Any]]:
    ((host, port, _),) = collect_hosts(address)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            connection = await create_conn(host, port, **settings.security_options())
            try:
                metadata = await connection.send(MetadataRequest(topics, allow_auto_topic_creation=False))
            finally:
                await connection.close()
        # aiokafka takes the refusal of a token for a welcome, and Kafka then answers with nothing.
        if settings.sasl_mechanism == "OAUTHBEARER" and not metadata.brokers:
            raise errors.SaslAuthenticationFailed
    except (OSError, errors.KafkaError) as error:
        raise KafkaUnavailable(f"cannot reach Kafka at {address}: {_cause(error, settings)}") from None
    return address, metadata.to_object()


def _cause(error: Exception, settings: KafkaSettings) -> str:
    match error:
        case TimeoutError():
            return f"no answer in {CONNECT_TIMEOUT_S:g} s"
        case socket.gaierror():
            return "unknown host"
        case NoToken():
            return str(error)
        case ssl.SSLCertVerificationError() if error.verify_code in _REFUSED_WHEN_STRICT:
            return (
                f"its certificate has a flaw that Python refuses from 3.13 on ({error.verify_message}). "
                "Issue it again with that extension, or use Python 3.12"
            )
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); see --tls-ca"
        case errors.SaslAuthenticationFailed() if settings.sasl_mechanism == "OAUTHBEARER":
            return "it did not accept the OAuth token"
        case errors.SaslAuthenticationFailed():
            return "it refused the SASL user name or password"
        case errors.UnsupportedSaslMechanismError():
            return f"it does not offer the SASL mechanism {settings.sasl_mechanism}"
        case ssl.SSLError() | ConnectionResetError() | errors.KafkaError():
            return f"it did not accept {settings.security_protocol}; check the TLS and SASL settings"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return "no address of it takes a connection"
