"""Finds the server or cluster that the settings name, and speaks to `runvitals serve`."""

import http.client
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from runvitals.client.containment import log
from runvitals.client.delivery.transport import Line, ServerAway
from runvitals.errors import RunvitalsError
from runvitals.events import Order
from runvitals.kafka import KafkaSettings
from runvitals.verdicts import VerdictChange, verdict_from_fields

DEFAULT_URL = "http://127.0.0.1:8787"

REQUEST_TIMEOUT_S = 20
MAX_ANSWER_BYTES = 32 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Endpoint:
    secure: bool
    host: str
    port: int
    base_path: str
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str, token: str | None) -> Self:
        """`url` is the server's address, with or without the route. Errors never quote it or the token."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            secure = {"http": False, "https": True}[parts.scheme]
            port = parts.port or (443 if secure else 80)
            if not parts.hostname or " " in parts.hostname or not parts.hostname.isprintable():
                raise ValueError
        except (KeyError, ValueError):
            raise RunvitalsError("the URL must look like http://HOST:PORT or https://HOST") from None
        # The server's own RUNVITALS_TOKEN may list several, of which any will do.
        tokens = (token or "").split()
        if tokens and not (tokens[0].isascii() and tokens[0].isprintable()):
            raise RunvitalsError("the token must be printable ASCII")
        headers = {"Authorization": f"Bearer {tokens[0]}"} if tokens else {}
        base_path = quote(parts.path.rstrip("/").removesuffix("/v1/events"), safe="/%")
        return cls(secure, parts.hostname, port, base_path, headers)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def choose_destination(
    url: str | None, token: str | None, broker: str | KafkaSettings | None
) -> Endpoint | KafkaSettings:
    """An argument wins over the variables, and a URL over a broker."""
    if not url and not broker:
        url, broker = os.environ.get("RUNVITALS_URL"), os.environ.get("RUNVITALS_BROKER")
    if url or not broker:
        return Endpoint.parse(str(url or DEFAULT_URL), token or os.environ.get("RUNVITALS_TOKEN"))
    if find_spec("aiokafka") is None:
        raise RunvitalsError("Kafka needs an extra. In the runvitals checkout, run: pip install '.[kafka]'")
    return broker if isinstance(broker, KafkaSettings) else KafkaSettings.from_env(broker=broker)


class _Receipt(msgspec.Struct):
    accepted: int
    rejected: int = 0
    orders: list[Order] = []


class VerdictPage(msgspec.Struct):
    verdicts: list[Any]
    next: str

    def changes(self) -> list[VerdictChange]:
        """One that cannot be read is logged and skipped, as on the alerts topic."""
        changes = []
        for fields in self.verdicts:
            try:
                changes.append(verdict_from_fields(fields))
            except ValueError:
                log.warning("runvitals: skipped a record that is not a verdict change this version can read")
        return changes


class HttpTransport:
    """It follows no redirect and uses no proxy, so the token goes only to the host that was named."""

    def __init__(
        self, endpoint: Endpoint, take_order: Callable[[Order], object] = lambda order: None
    ) -> None:
        self._take_order = take_order
        self._endpoint = endpoint
        self._headers = endpoint.headers | {"Content-Type": "application/x-ndjson"}
        connect = http.client.HTTPSConnection if endpoint.secure else http.client.HTTPConnection
        self._connection = connect(endpoint.host, endpoint.port, timeout=REQUEST_TIMEOUT_S)

    def send(self, batch: list[Line]) -> int:
        status, answer = self._request("POST", "/v1/events", b"".join(line.data + b"\n" for line in batch))
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            self.close()  # The rest of the body may be lying unread.
            half = len(batch) // 2
            return self.send(batch[:half]) + self.send(batch[half:]) if half else 1
        receipt = self._read(status, answer, _Receipt)
        for order in receipt.orders:
            self._take_order(order)
        return receipt.rejected

    def verdicts_after(self, cursor: str) -> VerdictPage:
        status, answer = self._request("GET", f"/v1/verdicts?{urlencode({'after': cursor})}")
        if status == HTTPStatus.BAD_REQUEST:
            raise RunvitalsError(f"{self._endpoint} does not know that cursor")
        return self._read(status, answer, VerdictPage)

    def policy_in_force(self) -> bytes:
        status, answer = self._request("GET", "/v1/policy")
        if status != HTTPStatus.OK:
            raise self._refusal(status)
        return answer

    def send_policy(self, order: bytes) -> None:
        status, answer = self._request("POST", "/v1/policy", order)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._refusal(status)
        if status != HTTPStatus.OK:
            raise RunvitalsError(f"the server answered {status}: {answer[:400].decode(errors='replace')}")

    def close(self) -> None:
        self._connection.close()

    def _request(self, method: str, route: str, body: bytes | None = None) -> tuple[int, bytes]:
        try:
            self._connection.request(method, self._endpoint.base_path + route, body, self._headers)
            response = self._connection.getresponse()
            return response.status, response.read(MAX_ANSWER_BYTES)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise ServerAway(f"no answer from {self._endpoint} ({cause}); is `runvitals serve` up?") from None

    def _read(self, status: int, answer: bytes, shape: type[T]) -> T:
        """A 400 may be the receipt of a batch whose every line was refused."""
        if status < HTTPStatus.UNAUTHORIZED:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(answer, type=shape)
        raise self._refusal(status)

    def _refusal(self, status: int) -> RunvitalsError:
        answered = f"{self._endpoint} answered {status}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return RunvitalsError(f"{answered}; check RUNVITALS_TOKEN")
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            return ServerAway(answered)
        return RunvitalsError(f"{answered}, but not as runvitals does; check RUNVITALS_URL")
