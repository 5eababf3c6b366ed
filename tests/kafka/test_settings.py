import click
import pytest

from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.cli.kafka_options import kafka_options


def test_an_argument_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("RUNVITALS_BROKER", "one:9092, two:9093")
    monkeypatch.setenv("RUNVITALS_PREFIX", "from-variable")
    monkeypatch.setenv("RUNVITALS_TLS", "true")
    monkeypatch.setenv("RUNVITALS_PARTITIONS", "6")

    settings = KafkaSettings.from_env(prefix="given", broker=None)

    assert settings.addresses == ["one:9092", "two:9093"]
    assert (settings.events_topic, settings.group) == ("given.events", "given")
    assert (settings.security_protocol, settings.partitions) == ("SSL", 6)


def test_a_variable_that_cannot_be_read_is_named(monkeypatch):
    monkeypatch.setenv("RUNVITALS_PARTITIONS", "many")

    with pytest.raises(RunvitalsError, match="RUNVITALS_PARTITIONS must be a whole number"):
        KafkaSettings.from_env()


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"broker": "kafka://host:9092"}, "HOST:PORT"),
        ({"broker": "host:99999"}, "HOST:PORT"),
        ({"broker": "host:9092,"}, "HOST:PORT"),
        ({"prefix": "two words"}, "prefix"),
        ({"sasl_mechanism": "GSSAPI"}, "SCRAM-SHA-512"),
        ({"sasl_username": "ada"}, "RUNVITALS_SASL_PASSWORD"),
        ({"tls_key": "client.key"}, "needs its certificate"),
        ({"sasl_mechanism": "oauthbearer"}, "needs one of --oauth-url"),
        ({"oauth_url": "http://localhost.example/", "sasl_username": "a", "sasl_password": "b"}, "https://"),
        ({"partitions": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_refused(given, complaint):
    with pytest.raises(RunvitalsError, match=complaint):
        KafkaSettings(**given)


def test_the_password_is_never_shown():
    assert "hunter2" not in repr(KafkaSettings(sasl_username="ada", sasl_password="hunter2"))


def test_a_tls_file_that_is_no_certificate_is_named(tmp_path):
    path = tmp_path / "ca.pem"
    path.write_text("not a certificate")

    with pytest.raises(RunvitalsError, match=r"ca\.pem: expected unencrypted PEM"):
        KafkaSettings(tls_ca=str(path)).ssl_context()


@pytest.mark.parametrize(
    ("given", "protocol"),
    [
        ({"broker": "kafka.example:9092"}, "SASL_SSL"),
        ({"broker": "localhost:9092,127.0.0.1.example"}, "SASL_SSL"),
        ({"broker": "localhost:9092,[::1]:9092"}, "SASL_PLAINTEXT"),
        ({"broker": "kafka.example:9092", "tls": False}, "SASL_PLAINTEXT"),
        ({"broker": "kafka.example:9092", "sasl_mechanism": "SCRAM-SHA-512"}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_leaves_the_machine_in_the_clear_only_on_request(given, protocol):
    assert KafkaSettings(sasl_username="ada", sasl_password="hunter2", **given).security_protocol == protocol


@pytest.mark.parametrize(("flags", "tls"), [([], None), (["--tls"], True), (["--no-tls"], False)])
def test_the_tls_flag_has_three_states(flags, tls):
    command = click.command()(kafka_options(lambda kafka: kafka.tls))

    assert command.main(flags, standalone_mode=False) is tls
