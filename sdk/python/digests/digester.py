"""The one place where content becomes digests, for the client, the adapters and the importers."""

import hmac
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple

from runvitals.digests.canonical import Tidy, canonical_json, faithful_json, parse_container, to_utf8
from runvitals.digests.noise import ARGUMENT_NOISE, CAPTIONS, only_the_work, plain_name
from runvitals.digests.results import read_result, unwrap

VERSION = 2
KEY_VARIABLE = "RUNVITALS_DIGEST_KEY"
PUBLIC_KEY = "runvitals-public-key"

UNKNOWN: Final = object()
"""Stands for a result that was not seen. `None` is a result: the tool returned nothing."""

_REDACTED = "__REDACTED__"


@dataclass(frozen=True, kw_only=True)
class Normalizer:
    """Adjusts one tool's digests. Raise `version` when `arguments` or `result` changes."""

    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    arguments: Callable[[Any], Any] | None = None
    result: Callable[[Any], Any] | None = None
    acknowledges: bool | None = None
    version: int = 1


class BegunCall(NamedTuple):
    tool: str
    signature: str | None
    arguments: str
    """Canonical JSON, kept to tell an answer from an echo. It is content, so it is never sent."""


class StepDigests(NamedTuple):
    """The fields of an `action` that stand for content."""

    signature: str | None
    result: str | None
    error_class: str | None
    normalizer: str
    acknowledged: bool | None = None
    """True if the result only confirms the call."""


_STANDARD = Normalizer()


class Digester:
    """Keyed digests of tool calls and other values. No method raises, and threads may share one."""

    def __init__(self, key: str | None = None, tools: Mapping[str, Normalizer] | None = None) -> None:
        self._key = to_utf8(key or os.environ.get(KEY_VARIABLE) or PUBLIC_KEY)
        self._tools = dict(tools or {})
        self._tidy = {tool: _argument_filter(rules) for tool, rules in self._tools.items()}
        self._tidy_standard = _argument_filter(_STANDARD)
        self.normalizer = f"v{VERSION}.{self._hash('key', '')[:8]}"
        if self._tools:
            settings = {tool: _settings(rules) for tool, rules in self._tools.items()}
            self.normalizer += f".{self._hash('tools', canonical_json(settings))[:8]}"

    def digest(self, value: object) -> str:
        """The exact value, with nothing left out: for progress, requests, idempotency keys and tokens."""
        return self._hash("value", canonical_json(value))

    def begin(self, tool: str, arguments: object = None) -> BegunCall:
        """Digest a call at its start, before the tool can change its arguments.

        `arguments` is a value or JSON text. None, empty, redacted or hidden arguments give no signature.
        """
        if isinstance(arguments, str):
            arguments = None if arguments in ("", _REDACTED) else parse_container(arguments)
        if adjust := self._tools.get(tool, _STANDARD).arguments:
            arguments = _adjusted(adjust, arguments)
        unknown = arguments is None or arguments is UNKNOWN
        text = None if unknown else faithful_json(arguments, self._tidy.get(tool, self._tidy_standard))
        if text is None:
            return BegunCall(tool, None, "null")
        return BegunCall(tool, self._hash("signature", f"{tool}\n{text}"), text)

    def finish(
        self, call: BegunCall, result: object = UNKNOWN, *, error: BaseException | str | bool | None = None
    ) -> StepDigests:
        """Digest the end of a call.

        `error` is the exception; or a class name, which is sent as it is; or True or False where
        only a flag is known; or None to tell from the result.
        """
        rules = self._tools.get(call.tool, _STANDARD)
        named = error if isinstance(error, str) else None
        if isinstance(error, BaseException):
            named, result = type(error).__name__, _adjusted(str, error)
        elif rules.result and result is not UNKNOWN:
            result = _adjusted(rules.result, result)
        failed = None if error is None else error is not False
        unknown = result is UNKNOWN or (isinstance(result, str) and result == _REDACTED)
        reading = None if unknown else read_result(result, call.arguments, failed, rules.acknowledges)
        if reading is None:
            return StepDigests(call.signature, None, named or ("error" if failed else None), self.normalizer)

        text, cause, acknowledges, is_bare = reading
        if acknowledges or is_bare:
            digest = call.signature and self._hash("acknowledgement", f"{call.signature}\n{text}")
        else:
            digest = self._hash("result", text)
        error_class = None if cause is None else named or f"error:{self._hash('error', cause)[:8]}"
        return StepDigests(call.signature, digest, error_class, self.normalizer, acknowledges or None)

    def step(
        self,
        tool: str,
        arguments: object = None,
        result: object = UNKNOWN,
        *,
        error: BaseException | str | bool | None = None,
    ) -> StepDigests:
        """`begin` and `finish` in one, for a call that is over."""
        return self.finish(self.begin(tool, arguments), result, error=error)

    def reply(self, message: object) -> str | None:
        """For `model_call.reply`: a model's text, text parts or structured answer. None if it is blank."""
        return self._message("reply", message)

    def user_input(self, message: object) -> str | None:
        """For `user_input.signature`: what a person or a harness said. None if it is blank."""
        return self._message("input", message)

    def _message(self, purpose: str, message: object) -> str | None:
        text = None if message is None or message is UNKNOWN else unwrap(message)[2]
        return None if not text or text in ("[]", _REDACTED) else self._hash(purpose, text)

    def _hash(self, purpose: str, text: str) -> str:
        mac = _keyed(self._key).copy()
        mac.update(to_utf8(f"{purpose}\n{text}"))
        return mac.hexdigest()[:16]


@lru_cache(maxsize=16)
def _keyed(key: bytes) -> hmac.HMAC:
    """Copying this is quicker than `hmac.digest`, which also hands the GIL to another thread each time."""
    return hmac.new(key, digestmod="sha256")


def _argument_filter(rules: Normalizer) -> Tidy:
    noise, kept = ARGUMENT_NOISE | set(map(plain_name, rules.ignore)), set(map(plain_name, rules.keep))
    return partial(only_the_work, noise - kept, (noise | CAPTIONS) - kept)


def _settings(rules: Normalizer) -> list[object]:
    return [rules.version, set(rules.ignore), set(rules.keep), rules.acknowledges]


def _adjusted(adjust: Callable[[Any], Any], value: object) -> object:
    try:
        return adjust(value)
    except Exception:  # The user's code. Without it nothing is known, which raises no alarm.
        return UNKNOWN
