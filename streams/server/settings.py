"""What a server is told at its start. Importing this needs no extra."""

import ipaddress
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from runvitals.digests.sealing import SECRET_VARIABLE, new_secret
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.links import Templates
from runvitals.streams.notify.routes import Routes
from runvitals.tables.policy import Policy

SECRET_FILE = "sealing.secret"
ROLES = "read, act, admin or ingest"

_NAMED_TOKEN = re.compile(r"(?P<name>[^:]{1,64}):(?P<role>(?i:read|act|admin|ingest)):(?P<secret>.+)")
_LOOPBACK = "127.0.0.0/8", "::1"


class Caller(NamedTuple):
    name: str | None
    role: str


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 8787
    data: Path = Path("runvitals-data")
    kafka: KafkaSettings | None = None
    """None for the embedded server."""
    policy: Policy | None = None
    """None keeps the one in force."""
    routes: Routes | None = None
    links: Templates = field(default_factory=dict)
    retention_days: float = 14
    view_events: int = 2_000_000
    tokens: Sequence[str] = field(default=(), repr=False)
    ingest_tokens: Sequence[str] = field(default=(), repr=False)
    named_tokens: Sequence[str] = field(default=(), repr=False)
    """Each is NAME:ROLE:SECRET."""
    allowed_hosts: Sequence[str] = ()
    user_header: str | None = None
    trusted_proxies: Sequence[str] = ()

    def __post_init__(self) -> None:
        has_tokens = any(caller.role != "ingest" for caller in self.callers.values())
        if not has_tokens and (self.callers or self.allowed_hosts or self.user_header):
            raise RunvitalsError(
                "an ingest token, an allowed host or a user header needs RUNVITALS_TOKEN too"
            )
        if not has_tokens and not is_loopback(self.host):
            raise RunvitalsError(f"other machines can reach {self.host!r}, so set RUNVITALS_TOKEN or --token")
        if self.proxy_networks and self.trusted_proxies and not self.user_header:
            raise RunvitalsError(
                "a trusted proxy needs --user-header, the header in which it names the person"
            )
        if not 0 < self.retention_days <= 36_500:
            raise RunvitalsError("the retention must be above 0 days, and at most 36500")

    @cached_property
    def callers(self) -> dict[str, Caller]:
        """By their secrets."""
        callers = dict.fromkeys(self.ingest_tokens, Caller(None, "ingest"))
        callers |= dict.fromkeys(self.tokens, Caller(None, "admin"))
        for place, token in enumerate(self.named_tokens, 1):
            if not (parts := _NAMED_TOKEN.fullmatch(token)):
                raise RunvitalsError(
                    f"named token {place}: expected NAME:ROLE:SECRET, with a role of {ROLES}"
                )
            if parts["secret"] in callers:
                raise RunvitalsError(f"the token of {parts['name']} has the same secret as another")
            callers[parts["secret"]] = Caller(parts["name"], parts["role"].lower())
        if not all(re.fullmatch(r"[!-~]+", secret) for secret in callers):
            raise RunvitalsError("a token must be printable ASCII, with no spaces")
        return callers

    @cached_property
    def proxy_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        try:
            return [ipaddress.ip_network(one, strict=False) for one in self.trusted_proxies or _LOOPBACK]
        except ValueError as error:
            raise RunvitalsError(f"--trusted-proxy: {error}") from None

    @property
    def retention_s(self) -> float:
        return self.retention_days * 86400


def stored_secret(data: Path) -> str:
    """What seals the digests of the store in `data`. Unless one is given, it is made at first use."""
    path = data / SECRET_FILE
    if given := os.environ.get(SECRET_VARIABLE):
        return given
    if not path.exists() or not path.read_text().strip():
        with tempfile.NamedTemporaryFile("w", dir=data, delete=False) as file:  # only its owner can read it
            print(new_secret(), file=file, flush=True)
            os.fsync(file.fileno())
        os.replace(file.name, path)
    return path.read_text().strip()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
