"""TLS and SASL, against listeners that demand them."""

from dataclasses import replace

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from runvitals.events import Heartbeat
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable, find_broker
from runvitals.kafka.producer import open_event_producer
from runvitals.streams.topics.creation import ensure_events_topic
from runvitals.streams.topics.history import read_events
from tests.support.broker_fixtures import new_broker
from tests.support.workers import Worker

USER, PASSWORD = "ada", "correct-horse"
LOGIN = {"sasl_username": USER, "sasl_password": PASSWORD}
MODULES = "org.apache.kafka.common.security"


def in_one_line(pem):
    return pem.decode().replace("\n", "\\n")


def as_pkcs8(key_pem):
    """The only form of key that Kafka reads."""
    key = load_pem_private_key(key_pem, password=None)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


@pytest.fixture(scope="module")
def listeners(tmp_path_factory):
    """Settings that each listener accepts, by its name."""
    folder = tmp_path_factory.mktemp("secure-kafka")
    authority = trustme.CA()
    server, client = (authority.issue_cert(name) for name in ("127.0.0.1", "ada"))
    files = {
        "tls_ca": authority.cert_pem,
        "tls_cert": client.cert_chain_pems[0],
        "tls_key": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(folder / name)
    paths = {name: str(folder / name) for name in files}
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": in_one_line(as_pkcs8(server.private_key_pem.bytes())),
        "ssl.keystore.certificate.chain": in_one_line(server.cert_chain_pems[0].bytes()),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": in_one_line(authority.cert_pem.bytes()),
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
    }
    with new_broker(
        folder,
        listeners={"MUTUAL": "SSL", "LOGIN": "SASL_SSL"},
        properties=properties,
        format_options=["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
    ) as broker:
        yield {
            "MUTUAL": KafkaSettings(broker=broker.addresses["MUTUAL"], **paths),
            "LOGIN": KafkaSettings(broker=broker.addresses["LOGIN"], tls_ca=paths["tls_ca"], **LOGIN),
        }


@pytest.mark.parametrize(
    ("listener", "mechanism"), [("MUTUAL", "PLAIN"), ("LOGIN", "PLAIN"), ("LOGIN", "scram-sha-512")]
)
async def test_topics_are_created_written_and_read(listeners, prefix, listener, mechanism):
    kafka = replace(listeners[listener], prefix=prefix, partitions=1, sasl_mechanism=mechanism)
    event = Heartbeat(run_id="run", ts=1)

    await ensure_events_topic(kafka)
    async with open_event_producer(kafka) as producer:
        await producer.send([event])

    assert [item.event async for items in read_events(kafka) for item in items] == [event]


async def test_a_worker_logs_in_with_the_settings_from_its_variables(listeners, prefix, tmp_path):
    kafka = replace(listeners["LOGIN"], prefix=prefix, partitions=1)

    with Worker(kafka, tmp_path) as worker:
        async with open_event_producer(kafka) as producer:
            await producer.send([Heartbeat(run_id="run", ts=1)])
        worker.wait_until(lambda: worker.metric("verdicts_total"))

        assert worker.stop() == 0


@pytest.mark.parametrize(
    ("listener", "mistake", "cause"),
    [
        ("LOGIN", {"sasl_password": "wrong"}, "refused the SASL user name or password"),
        (
            "LOGIN",
            {"sasl_password": "wrong", "sasl_mechanism": "SCRAM-SHA-512"},
            "refused the SASL user name",
        ),
        ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer the SASL mechanism SCRAM-SHA-256"),
        ("LOGIN", {"tls": True, "tls_ca": None}, "certificate is not trusted"),
        ("LOGIN", dict.fromkeys(LOGIN), "did not accept SSL"),
        ("LOGIN", {"tls_ca": None}, "did not accept SASL_PLAINTEXT"),
        ("MUTUAL", {"tls_cert": None, "tls_key": None}, "did not accept SSL"),
    ],
)
async def test_each_mistake_is_named(listeners, listener, mistake, cause):
    with pytest.raises(KafkaUnavailable, match=cause):
        await find_broker(replace(listeners[listener], **mistake))


async def test_a_certificate_for_another_name_is_not_trusted(listeners):
    kafka = listeners["LOGIN"]

    with pytest.raises(KafkaUnavailable, match=r"not trusted \(Hostname mismatch"):
        await find_broker(replace(kafka, broker=kafka.broker.replace("127.0.0.1", "localhost")))
