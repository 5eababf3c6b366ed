"""Tokens for SASL/OAUTHBEARER: from an identity provider, from a file, or signed for Amazon MSK."""

import asyncio
import base64
import time
import urllib.request
from functools import cache
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
from aiokafka.abc import AbstractTokenProvider

from runvitals.kafka.settings import KafkaSettings

TIMEOUT_S = 5


class NoToken(OSError):
    """aiokafka takes an `OSError` for a failed connection, and tries again."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._token, self._renew_at = "", 0.0

    async def token(self) -> str:
        if time.time() >= self._renew_at:
            try:
                self._token, life_s = await asyncio.get_running_loop().run_in_executor(None, self._obtain)
            except Exception as error:
                raise NoToken(f"no OAuth token could be had ({error})") from None
            self._renew_at = time.time() + life_s / 2
        return self._token

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in (self._settings.oauth_extensions or "").split(","))
        return {name.strip(): value.strip() for name, _, value in pairs if value}

    def _obtain(self) -> tuple[str, float]:
        """With the seconds that it is good for."""
        settings = self._settings
        if settings.oauth_token_file:
            return Path(settings.oauth_token_file).read_text("utf-8-sig").strip(), 0
        if settings.msk_region:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # needs the `msk` extra

            token, expires_ms = MSKAuthTokenProvider.generate_auth_token(settings.msk_region)
            return token, expires_ms / 1000 - time.time()
        form = {"grant_type": "client_credentials"} | (
            {"scope": scope} if (scope := settings.oauth_scope) else {}
        )
        login = ":".join(quote_plus(part or "") for part in (settings.sasl_username, settings.sasl_password))
        request = urllib.request.Request(settings.oauth_url or "", urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        with urllib.request.urlopen(request, timeout=TIMEOUT_S) as answer:
            grant = msgspec.json.decode(answer.read(2**20), type=_Grant, strict=False)
        return grant.access_token, grant.expires_in


tokens_for = cache(_Tokens)
"""All the connections of a process share a token."""
