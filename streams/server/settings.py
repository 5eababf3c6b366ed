"""What a server is told at its start. Importing this needs no extra."""

import ipaddress
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runvitals.digests.sealing import SECRET_VARIABLE, new_secret
from runvitals.errors import RunvitalsError
from runvitals.kafka import KafkaSettings
from runvitals.streams.notify.routes import Routes
from runvitals.tables.policy import Policy

SECRET_FILE = "sealing.secret"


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
    retention_days: float = 14
    view_events: int = 2_000_000
    tokens: Sequence[str] = field(default=(), repr=False)
    ingest_tokens: Sequence[str] = field(default=(), repr=False)
    allowed_hosts: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[!-~]+", token) for token in (*self.tokens, *self.ingest_tokens)):
            raise RunvitalsError("a token must be printable ASCII, with no spaces")
        if not self.tokens and (self.ingest_tokens or self.allowed_hosts):
            raise RunvitalsError("an ingest token or an allowed host needs RUNVITALS_TOKEN too")
        if not self.tokens and not is_loopback(self.host):
            raise RunvitalsError(f"other machines can reach {self.host!r}, so set RUNVITALS_TOKEN or --token")
        if not 0 < self.retention_days <= 36_500:
            raise RunvitalsError("the retention must be above 0 days, and at most 36500")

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
