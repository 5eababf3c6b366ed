"""TLS and SASL, against listeners that demand them."""

import asyncio
import json
import ssl
import subprocess
from base64 import b64encode, urlsafe_b64decode
from dataclasses import replace

import pytest
import trustme
from confluent_kafka.admin import AclBinding, AdminClient

from runvitals import Client
from runvitals.digests.sealing import Sealer, key_of
from runvitals.events import Heartbeat
from runvitals.kafka import KafkaSettings
from runvitals.kafka.connection import KafkaUnavailable, find_broker
from runvitals.kafka.follower import read_all
from runvitals.kafka.oauth import tokens_for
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
from tests.support.broker_security import LIMITED_USER, LISTENERS, LOGIN, PASSWORD, USER, oauth_token, secure
from tests.support.local_http import LocalHttp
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
        properties=properties
        | ACCESS_RULES
        | {"listener.name.login.oauthbearer.connections.max.reauth.ms": 4000},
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
    | {"mutes": ["describe"], "actions": ["describe"]}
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


async def test_a_worker_gets_oauth_tokens_and_outlasts_the_end_of_its_sessions(listeners, prefix, tmp_path):
    asked = []

    def grant_token(request):
        asked.append(request)
        return 200, json.dumps({"access_token": oauth_token(600), "expires_in": 6}).encode()

    owner = replace(listeners["PLAINTEXT"], prefix=prefix, partitions=1)
    with LocalHttp(grant_token) as provider:
        kafka = replace(
            listeners["LOGIN"], prefix=prefix, partitions=1, oauth_url=provider.url, oauth_scope="kafka"
        )
        with Worker(kafka, tmp_path) as worker:
            async with open_event_producer(owner) as producer:
                for count in (1, 2):
                    await asyncio.sleep(5)
                    await producer.send([(f"run-{count}", event_value(f"run-{count}"))])
                    worker.wait_until(lambda count=count: worker.metric("runs_started_total") == count)
            assert worker.stop() == 0

    assert len(asked) > 1
    assert asked[0].body == b"grant_type=client_credentials&scope=kafka"
    assert asked[0].headers["Authorization"] == f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"


async def test_a_token_file_is_read_anew_and_a_bad_token_is_named(listeners, tmp_path):
    path = tmp_path / "token"
    kafka = replace(listeners["LOGIN"], oauth_token_file=str(path), **dict.fromkeys(LOGIN))

    with pytest.raises(KafkaUnavailable, match=r"no OAuth token could be had .*No such file"):
        await find_broker(kafka)
    path.write_text(oauth_token(-60))
    with pytest.raises(KafkaUnavailable, match="did not accept the OAuth token"):
        await find_broker(kafka)
    path.write_text(oauth_token(600) + "\n")
    assert await find_broker(kafka) == kafka.broker


async def test_a_token_for_msk_is_signed_with_the_aws_credentials(monkeypatch):
    variables = {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "secret",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    kafka = KafkaSettings(broker="kafka.example:9098", msk_region="eu-west-1")

    signed = urlsafe_b64decode(await tokens_for(kafka).token() + "==").decode()

    assert kafka.security_protocol == "SASL_SSL"
    assert "kafka.eu-west-1.amazonaws.com" in signed and "AKIDEXAMPLE" in signed


async def test_a_certificate_with_no_authority_key_identifier_is_named(tmp_path, monkeypatch):
    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)

    def as_from_python_3_13(**options):
        context = usual_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca")
    authority.private_key_pem.write_to_path(tmp_path / "ca.key")
    (tmp_path / "extensions").write_text("subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier=none")
    openssl("req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /CN=kafka -out request")
    openssl("x509 -req -in request -CA ca -CAkey ca.key -extfile extensions -out certificate")
    (served := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        tmp_path / "certificate", tmp_path / "key"
    )
    usual_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)

    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", ssl=served) as server:
        kafka = KafkaSettings(
            broker=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", tls_ca=str(tmp_path / "ca")
        )
        with pytest.raises(KafkaUnavailable, match=r"from 3\.13 on \(Missing Authority Key Identifier"):
            await find_broker(kafka)
