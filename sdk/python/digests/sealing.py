"""Keys an event's digests a second time, with a secret that the agents need not hold.

Agents digest under a key that is public by default, so that all hosts agree. Anyone could then confirm a
guess at an argument. Sealing keeps equal digests equal, and takes that away.
"""

import os
import re
from functools import lru_cache
from hashlib import blake2s

from runvitals import events
from runvitals.events import MAX_NAME_LENGTH, Event

SECRET_VARIABLE = "RUNVITALS_SEALING_SECRET"

_DIGEST_FIELDS: dict[type[Event], tuple[str, ...]] = {
    events.ActionStarted: ("signature",),
    events.Action: ("signature", "result", "progress"),
    events.ModelCall: ("reply",),
    events.Progress: ("progress",),
    events.UserInput: ("signature",),
    events.Lease: ("resume_ref",),
    events.EffectIntent: ("request_hash", "idempotency_key"),
    events.EffectTransport: ("receipt_hash",),
    events.EffectProbe: ("request_hash",),
    events.Outcome: ("receipt_ref",),
}
_SEALED = re.compile(r"(?:[0-9a-f]{16}|error:[0-9a-f]{8})@[0-9a-f]{6}").fullmatch
_SEALED_NORMALIZER = re.compile(r"@[0-9a-f]{6}\Z").search
_DIGESTED_ERROR = re.compile(r"error:[0-9a-f]{8}").fullmatch
# An imported event's id: a digest of how its run began, and its number.
_NUMBERED_ID = re.compile(r"#([0-9a-f]{16})\.([0-9]{1,20})").fullmatch


def new_secret() -> str:
    return os.urandom(32).hex()


def key_of(digest: str) -> str:
    """The id of the secret that sealed a digest or an `error:` class. Empty if none did."""
    return digest[-6:] if "@" in digest and _SEALED(digest) else ""


class Sealer:
    """`9c1d07e4b2a85f36` becomes `5be0a4c1d9377f20@a41c07`, where `a41c07` is `key_id`."""

    def __init__(self, secret: str) -> None:
        self._keyed = blake2s(key=blake2s(secret.encode()).digest(), digest_size=8)
        self.key_id = self._keyed.hexdigest()[:6]
        self._suffix = f"@{self.key_id}"

    def seal(self, event: Event) -> Event:
        """A sealed copy. What any secret has sealed is kept, so an export can be published again."""
        event = event.__copy__()  # type: ignore[attr-defined]  # every Struct has it, and `copy` is slower
        for field in _DIGEST_FIELDS.get(type(event), ()):
            if (digest := getattr(event, field)) and not ("@" in digest and _SEALED(digest)):
                setattr(event, field, self._hash(digest) + self._suffix)
        if (type(event) is events.Action or type(event) is events.ModelCall) and event.error_class:
            event.error_class = self._error_class(event.error_class)
        if type(event) is events.Action or type(event) is events.Progress:
            event.normalizer = _sealed_normalizer(event.normalizer or "", self._suffix)
        elif type(event) is events.RetryPolicy:
            event.errors = [self._error_class(name) for name in event.errors]
        if event.id and event.id[0] == "#" and (numbered := _NUMBERED_ID(event.id)):
            event.id = f"#{self._hash(numbered[1])}{self._suffix}.{numbered[2]}"
        return event

    def _error_class(self, name: str) -> str:
        """A name such as `TimeoutError` is no digest, and policies refer to it."""
        return f"error:{self._hash(name)[:8]}{self._suffix}" if _DIGESTED_ERROR(name) else name

    def _hash(self, digest: str) -> str:
        """The same for every field, as a receipt is compared with its request."""
        keyed = self._keyed.copy()
        keyed.update(digest.encode())
        return keyed.hexdigest()


@lru_cache(maxsize=256)
def _sealed_normalizer(name: str, suffix: str) -> str:
    """It names the rules and keys behind the digests, so it names the secret too."""
    return name if _SEALED_NORMALIZER(name) else name[: MAX_NAME_LENGTH - len(suffix)] + suffix
