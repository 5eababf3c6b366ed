"""The one place where content becomes digests, for the client, the adapters and the importers."""

import hmac
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Final, NamedTuple

from runvitals.digests.canonical import canonical_json, faithful_json, parse_container, to_utf8
from runvitals.digests.causes import is_detailed, is_not_found
from runvitals.digests.effects import access_given, is_unanswered, slept_s
from runvitals.digests.noise import (
    ARGUMENT_NOISE,
    CAPTIONS,
    DATES,
    Today,
    only_the_work,
    plain_name,
    today_at,
)
from runvitals.digests.output import ends_of
from runvitals.digests.results import NOTHING_FOUND, Reading, read_result, unwrap
from runvitals.events import Access

VERSION = 3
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
    access: Access | None = None
    today: Today | None = None


class StepDigests(NamedTuple):
    """The fields of an `action` that are made from content. docs/events.md says what each means."""

    signature: str | None
    result: str | None
    error_class: str | None
    normalizer: str
    acknowledged: bool | None = None
    access: Access | None = None
    unanswered: bool | None = None
    slept_s: float | None = None
    count: int | None = None  # type: ignore[assignment]  # it hides a tuple's method
    found_nothing: bool | None = None
    detailed: bool | None = None


_STANDARD = Normalizer()


class Digester:
    """Keyed digests of tool calls and other values. No method raises, and threads may share one."""

    def __init__(self, key: str | None = None, tools: Mapping[str, Normalizer] | None = None) -> None:
        self._key = to_utf8(key or os.environ.get(KEY_VARIABLE) or PUBLIC_KEY)
        self._tools = dict(tools or {})
        self._noise = {tool: _argument_noise(rules) for tool, rules in self._tools.items()}
        self.normalizer = f"v{VERSION}.{self._hash('key', '')[:8]}"
        if self._tools:
            settings = {tool: _settings(rules) for tool, rules in self._tools.items()}
            self.normalizer += f".{self._hash('tools', canonical_json(settings))[:8]}"

    def digest(self, value: object) -> str:
        """The exact value, with nothing left out: for progress, requests, idempotency keys and tokens."""
        return self._hash("value", canonical_json(value))

    def begin(
        self, tool: str, arguments: object = None, *, at: float | None = None, access: Access | None = None
    ) -> BegunCall:
        """Digest a call at its start, before the tool can change its arguments.

        `arguments` is a value or JSON text. None, empty, redacted or hidden arguments give no signature.
        `at` is the call's own clock, if it has one, and `access` is what its tool declares.
        """
        if isinstance(arguments, str):
            arguments = None if arguments in ("", _REDACTED) else parse_container(arguments)
        if adjust := self._tools.get(tool, _STANDARD).arguments:
            arguments = _adjusted(adjust, arguments)
        unknown = arguments is None or arguments is UNKNOWN
        today = today_at(at)
        tidy = partial(only_the_work, *self._noise.get(tool, _STANDARD_NOISE), today)
        if unknown or (text := faithful_json(arguments, tidy)) is None:
            return BegunCall(tool, None, "null", access, today)
        signature = self._hash("signature", f"{tool}\n{text}")
        return BegunCall(tool, signature, text, access_given(access, text), today)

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
        reading = (
            None if unknown else read_result(result, call.arguments, failed, rules.acknowledges, call.today)
        )
        text, cause, acknowledges, is_bare, count, may_be_an_answer = reading or Reading("")
        if reading is None:
            digest, error_class = None, named or ("error" if failed else None)
        else:
            is_tied = acknowledges or is_bare
            digest = self._tied(call.signature, text) if is_tied else self._hash("result", text)
            error_class = None if cause is None else named or f"error:{self._hash('error', cause)[:8]}"
        failure = error_class and "\n".join([*ends_of(text), named or "", _hints_in(error)]).lower()
        return StepDigests(
            call.signature,
            digest,
            error_class,
            self.normalizer,
            acknowledged=acknowledges or None,
            access=call.access,
            unanswered=bool(failure and is_unanswered(failure)) or None,
            slept_s=slept_s(call.tool, call.arguments),
            count=count,
            found_nothing=(may_be_an_answer or is_not_found(failure) if failure else text == NOTHING_FOUND)
            or None,
            detailed=bool(failure and is_detailed(text)) or None,
        )

    def step(
        self,
        tool: str,
        arguments: object = None,
        result: object = UNKNOWN,
        *,
        error: BaseException | str | bool | None = None,
        at: float | None = None,
        access: Access | None = None,
    ) -> StepDigests:
        """`begin` and `finish` in one, for a call that is over."""
        return self.finish(self.begin(tool, arguments, at=at, access=access), result, error=error)

    def reply(self, message: object) -> str | None:
        """For `model_call.reply`: a model's text, text parts or structured answer. None if it is blank."""
        return self._message("reply", message)

    def user_input(self, message: object) -> str | None:
        """For `user_input.signature`: what a person or a harness said. None if it is blank."""
        return self._message("input", message)

    def _message(self, purpose: str, message: object) -> str | None:
        text = None if message is None or message is UNKNOWN else unwrap(message)[2]
        return None if not text or text in ("[]", _REDACTED) else self._hash(purpose, text)

    def _tied(self, signature: str | None, text: str) -> str | None:
        return signature and self._hash("acknowledgement", f"{signature}\n{text}")

    def _hash(self, purpose: str, text: str) -> str:
        mac = _keyed(self._key).copy()
        mac.update(to_utf8(f"{purpose}\n{text}"))
        return mac.hexdigest()[:16]


@lru_cache(maxsize=16)
def _keyed(key: bytes) -> hmac.HMAC:
    """Copying this is quicker than `hmac.digest`, which also hands the GIL to another thread each time."""
    return hmac.new(key, digestmod="sha256")


def _argument_noise(rules: Normalizer) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The names to leave out, those beside a command, and those of them that may hold a date that is data."""
    ignored, kept = set(map(plain_name, rules.ignore)), set(map(plain_name, rules.keep))
    noise = ARGUMENT_NOISE | ignored
    return noise - kept, (noise | CAPTIONS) - kept, DATES - ignored


_STANDARD_NOISE = _argument_noise(_STANDARD)


def _hints_in(error: object, depth: int = 3) -> str:
    """An exception's kinds and HTTP status, and those of what it was raised from."""
    if not isinstance(error, BaseException) or not depth:
        return ""
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    status = _adjusted(attrgetter("status_code"), error)
    return f"{kinds} status {status if type(status) is int else ''} {_hints_in(error.__cause__, depth - 1)}"


def _settings(rules: Normalizer) -> list[object]:
    return [rules.version, set(rules.ignore), set(rules.keep), rules.acknowledges]


def _adjusted(adjust: Callable[[Any], Any], value: object) -> object:
    try:
        return adjust(value)
    except Exception:  # The user's code. Without it nothing is known, which raises no alarm.
        return UNKNOWN
