"""TLS and SASL, against listeners that demand them."""

from dataclasses import replace

import pytest
from confluent_kafka.admin import AclBinding, AdminClient

from runvitals import Client
from runvitals.digests.sealing import Sealer, key_of
from runvitals.events import Heartbeat
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable, find_broker
from runvitals.kafka.follower import read_all
from runvitals.kafka.producer import open_event_producer
from runvitals.kafka.secret import fleet_secret
from runvitals.streams.log.history import read_events
from runvitals.streams.log.topics import (
    ensure_events_topic,
    ensure_topics,
)
from runvitals.wire import decode_event, encode_event
from tests.support.broker_fixtures import new_broker
from tests.support.broker_records import event_value
from tests.support.broker_security import LIMITED_USER, LISTENERS, LOGIN, PASSWORD, USER, secure
from tests.support.workers import Worker

pytestmark = pytest.mark.slow

ACCESS_RULES = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": f"User:ANONYMOUS;User:{USER}",
    "allow.everyone.if.no.acl.found": "true",
}


@pytest.fixture(scope="module")
def listeners(tmp_path_factory):
    """Settings that each listener accepts, by its name."""
    folder = tmp_path_factory.mktemp("secure-kafka")
    properties, paths = secure(folder)
    with new_broker(
        folder,
        listeners=LISTENERS,
        properties=properties | ACCESS_RULES,
        format_options=["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
    ) as broker:
        yield {
            "PLAINTEXT": KafkaSettings(broker=broker.address),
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
        await producer.send([(event.run_id, encode_event(event))])

    assert [item.event async for items in read_events(kafka) for item in items] == [event]


async def test_a_worker_logs_in_with_the_settings_from_its_variables(listeners, prefix, tmp_path):
    kafka = replace(listeners["LOGIN"], prefix=prefix, partitions=1)

    with Worker(kafka, tmp_path) as worker:
        async with open_event_producer(kafka) as producer:
            await producer.send([("run", event_value("run"))])
        worker.wait_until(lambda: worker.metric("verdicts_total"))

        assert worker.stop() == 0


def grant(owner, rights):
    """The limited user gets these rights alone. A rule closes its resource to others."""
    rules = [
        ("topic", owner.prefix, "prefixed", USER, "all"),
        ("broker", "kafka-cluster", "literal", USER, "all"),
    ]
    rules.append(("group", owner.group, "literal", LIMITED_USER, "read"))
    for name, operations in rights.items():
        topic = f"{owner.prefix}.{name}"
        rules += [
            ("topic", topic, "literal", LIMITED_USER, each) for each in (*operations, "describe_configs")
        ]
    bindings = [
        AclBinding(*resource, f"User:{user}", "*", right, "allow") for *resource, user, right in rules
    ]
    admin = AdminClient({"bootstrap.servers": owner.broker})
    for answer in admin.create_acls(bindings).values():
        answer.result()


BOTH = ("read", "write")
WORKER_RIGHTS = (
    dict.fromkeys(["events", "changelog", "signals", "groups", "policies", "secret"], BOTH)
    | dict.fromkeys(["alerts", "rejects", "incidents", "members"], ("write",))
    | {"mutes": ["describe"]}
)


@pytest.fixture
async def users(listeners, prefix):
    """The owner of a fleet's topics, and a user with no rights to them yet."""
    owner = replace(listeners["PLAINTEXT"], prefix=prefix, partitions=1)
    await ensure_topics(owner)
    return owner, replace(listeners["LOGIN"], prefix=prefix, sasl_username=LIMITED_USER)


async def test_the_documented_rights_are_enough_for_a_worker(users, tmp_path):
    owner, limited = users
    grant(owner, WORKER_RIGHTS)

    with Worker(limited, tmp_path) as worker:
        async with open_event_producer(owner) as producer:
            await producer.send([("run", event_value("run"))])
        worker.wait_until(lambda: worker.metric("verdicts_total"))
        assert worker.stop() == 0


async def test_a_worker_that_is_denied_a_topic_names_it_and_ends(users, tmp_path):
    owner, limited = users
    grant(owner, {topic: rights for topic, rights in WORKER_RIGHTS.items() if topic != "signals"})

    assert f"refused the topic {owner.signals_topic}" in Worker(limited, tmp_path).run_until_it_fails()


async def test_a_client_that_may_not_read_the_secret_still_seals(users, caplog):
    owner, limited = users
    grant(owner, {"events": ["write"]})

    with Client(broker=limited) as client, client.run() as run:
        run.progress("6 digits")

    events = await read_all(owner, owner.events_topic, lambda record: decode_event(record.value))
    (key,) = {key_of(event.progress) for event in events if getattr(event, "progress", None)}
    assert key not in ("", Sealer(await fleet_secret(owner)).key_id)
    assert "a secret of its own" in caplog.text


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
