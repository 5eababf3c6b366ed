"""Connection settings, from arguments and RUNVITALS_* variables."""

import os
import re
import ssl
from dataclasses import dataclass, field, fields
from typing import Any, Self

import msgspec

from runvitals.errors import RunvitalsError

SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

_ADDRESS = re.compile(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\])(?::(?P<port>[0-9]{1,5}))?")
_LOOPBACK = re.compile(r"(?i:localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?")
_SAFE_URL = re.compile(rf"(?i:https://)|http://{_LOOPBACK.pattern}(/|$)")
_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")


@dataclass(frozen=True)
class _Topic:
    suffix: str

    def __get__(self, settings: "KafkaSettings", owner: type) -> str:
        return f"{settings.prefix}.{self.suffix}"


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    """Each field has a variable, such as RUNVITALS_TLS_CA for `tls_ca`, which `from_env` reads.

    A user name turns SASL on. Any TLS file turns TLS on, and so does a password that would otherwise leave
    this machine in the clear, unless `tls` is false. `partitions` and `replication` shape the topics that
    are created; left out, they suit the cluster.
    """

    broker: str = "127.0.0.1:9092"
    prefix: str = "runvitals"
    tls: bool | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    oauth_url: str | None = None
    oauth_scope: str | None = None
    oauth_token_file: str | None = None
    oauth_extensions: str | None = None
    msk_region: str | None = None
    partitions: int | None = None
    replication: int | None = None

    def __post_init__(self) -> None:
        sources = sum(map(bool, (self.oauth_url, self.oauth_token_file, self.msk_region)))
        object.__setattr__(self, "sasl_mechanism", "OAUTHBEARER" if sources else self.sasl_mechanism.upper())
        if self.sasl_mechanism == "OAUTHBEARER" and sources != 1:
            raise RunvitalsError("OAUTHBEARER needs one of --oauth-url, --oauth-token-file and --msk-region")
        if self.oauth_url and not (self.sasl_username and _SAFE_URL.match(self.oauth_url)):
            raise RunvitalsError(
                "--oauth-url must begin https://, and needs the client's id as --sasl-username"
            )
        if not all(map(_is_address, self.addresses)):
            raise RunvitalsError("the broker must be HOST:PORT, or several of those with commas between")
        if not _PREFIX.fullmatch(self.prefix):
            raise RunvitalsError("the prefix must be 1 to 200 letters, digits, dots, dashes or underscores")
        if self.sasl_mechanism not in SASL_MECHANISMS:
            raise RunvitalsError(f"the SASL mechanism must be one of {', '.join(SASL_MECHANISMS)}")
        if bool(self.sasl_username) != bool(self.sasl_password):
            raise RunvitalsError("SASL needs both RUNVITALS_SASL_USERNAME and RUNVITALS_SASL_PASSWORD")
        if self.tls_key and not self.tls_cert:
            raise RunvitalsError("a TLS key needs its certificate: set --tls-cert or RUNVITALS_TLS_CERT")
        if any(count is not None and count < 1 for count in (self.partitions, self.replication)):
            raise RunvitalsError("the numbers of partitions and replicas must be at least 1")

    @classmethod
    def from_env(cls, **given: Any) -> Self:
        """What is given, and is not None, wins over the variables."""
        values = {name: value for name, value in given.items() if value is not None}
        for setting in fields(cls):
            variable = f"RUNVITALS_{setting.name.upper()}"
            if setting.name not in values and os.environ.get(variable):
                try:
                    values[setting.name] = msgspec.convert(os.environ[variable], setting.type, strict=False)
                except msgspec.ValidationError:
                    expected = "true or false" if setting.name == "tls" else "a whole number"
                    raise RunvitalsError(f"{variable} must be {expected}") from None
        return cls(**values)

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    events_topic = _Topic("events")
    alerts_topic = _Topic("alerts")
    rejects_topic = _Topic("rejects")
    changelog_topic = _Topic("changelog")
    mutes_topic = _Topic("mutes")
    incidents_topic = _Topic("incidents")
    members_topic = _Topic("members")
    signals_topic = _Topic("signals")
    groups_topic = _Topic("groups")
    policies_topic = _Topic("policies")
    actions_topic = _Topic("actions")
    secret_topic = _Topic("secret")

    @property
    def verdict_topics(self) -> list[str]:
        return [self.alerts_topic, self.incidents_topic]

    @property
    def group(self) -> str:
        """The workers' consumer group."""
        return self.prefix

    @property
    def logs_in(self) -> bool:
        return bool(self.sasl_username) or self.sasl_mechanism == "OAUTHBEARER"

    @property
    def uses_tls(self) -> bool:
        is_local = all(map(_LOOPBACK.fullmatch, self.addresses))
        shows_password = self.logs_in and not (is_local or self.sasl_mechanism.startswith("SCRAM"))
        return bool(self.tls or self.tls_ca or self.tls_cert or (shows_password and self.tls is None))

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.logs_in else transport

    def ssl_context(self) -> ssl.SSLContext | None:
        """Always verifies the broker's certificate and name, by `tls_ca` or else the system's authorities."""
        if not self.uses_tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                # An empty password makes an encrypted key an error, where OpenSSL would prompt for one.
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.tls_ca, self.tls_cert, self.tls_key) if path)
            cause = "expected unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise RunvitalsError(f"cannot load the TLS files {files}: {cause}") from None
        return context

    def security_options(self) -> dict[str, Any]:
        """TLS and SASL as keyword arguments of any aiokafka client."""
        from runvitals.kafka.oauth import tokens_for  # needs the `kafka` extra

        return {
            "sasl_oauth_token_provider": tokens_for(self),
            "security_protocol": self.security_protocol,
            "ssl_context": self.ssl_context(),
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password,
        }


def _is_address(text: str) -> bool:
    match = _ADDRESS.fullmatch(text)
    return match is not None and 0 < int(match["port"] or 9092) < 65536
