"""What the importers share: their interface, and checks whose errors name a field but no content."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from runvitals.digests import Digester
from runvitals.streams.records import Item, Rejection
from runvitals.streams.sources.unread import HELP, UnreadKinds
from runvitals.times import LATEST_TIME
from runvitals.wire import InvalidEvent

Shape = TypeVar("Shape")

_INDEX = re.compile(r"\[\d+\]")
_MISSING = re.compile(r"Object missing required field `(.*)`")


class Origin:
    """The file that is being read, and how far. A `live` one is still being written, so no event waits."""

    def __init__(
        self,
        name: str,
        run_name: str,
        digester: Digester,
        *,
        live: bool = False,
        unread: UnreadKinds | None = None,
    ) -> None:
        self.name = name
        self.digester = digester
        self.live = live
        self.unread = unread or UnreadKinds()
        self.format = "JSON"
        self.line = 0
        self.array = 0
        self._run_name = run_name.encode(errors="replace").decode()  # a file name may be any bytes
        self._unnamed_runs = 0

    def rejection(self, problem: object) -> Rejection:
        return Rejection(f"{self.name}:{self.line}", str(problem))

    def rejections(self, faults: list[InvalidEvent]) -> Iterator[Rejection]:
        """Of one transcript. A fault that recurs in its messages is told once."""
        kinds: dict[str, list[InvalidEvent]] = {}
        for fault in faults:
            kinds.setdefault(_INDEX.sub("", str(fault)), []).append(fault)
        for first, *more in kinds.values():
            yield self.rejection(f"{first} (here and {len(more):,} more)" if more else first)

    def unread_call(self, what: str, line: int | None = None) -> None:
        self.unread.add(Rejection(f"{self.name}:{line or self.line}", f"tool calls were not read: {what}"))

    def unread_format(self, likely: str | None, path: str = "") -> None:
        guess = f": it looks like {likely}" if likely else f"; {HELP}"
        self.unread.add(self.rejection(InvalidEvent(f"not in a known format{guess}", path)))

    def run_id(self, *given: object) -> str:
        """The first usable id, or else one made from the file's name."""
        for name in given:
            if isinstance(name, str | int) and name != "":
                return str(name)
        self._unnamed_runs += 1
        return self._run_name if self._unnamed_runs == 1 else f"{self._run_name}#{self._unnamed_runs}"


class Importer(ABC):
    """Turns one file's JSON objects into items. `read` raises InvalidEvent to reject one whole."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    @staticmethod
    @abstractmethod
    def recognises(value: object) -> bool: ...

    @abstractmethod
    def read(self, value: Any) -> Iterator[Item]: ...

    def finish(self) -> Iterator[Item]:
        """What had to wait for the end of the file."""
        return iter(())


def shaped(value: object, shape: type[Shape], path: str = "") -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        path += where.removesuffix("`")
        if missing := _MISSING.fullmatch(problem):
            problem, path = "missing", f"{path}.{missing[1]}"
        raise InvalidEvent(problem[0].lower() + problem[1:], path.lstrip(".")) from None


def field(fields: dict[str, Any], name: str, shape: Any, path: str) -> Any:
    """One member, checked. It may be absent if `shape` allows None."""
    try:
        return shaped(fields.get(name), shape, f"{path}.{name}")
    except InvalidEvent:
        if name in fields:
            raise
        raise InvalidEvent("missing", f"{path}.{name}".lstrip(".")) from None


def dig(value: object, *names: str) -> Any:
    """What lies at that path of members, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def transcript_time(stamp: str | float | None, path: str) -> float:
    """Epoch seconds, or 0 for none. Only a run's own gaps matter, so a time with no zone is taken as UTC."""
    if isinstance(stamp, str) and stamp:
        try:
            moment = datetime.fromisoformat(stamp.strip().upper())
        except ValueError:
            raise InvalidEvent("expected an ISO 8601 time such as 2026-01-01T12:00:00Z", path) from None
        stamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif stamp and stamp > LATEST_TIME:
        stamp /= 1000  # JavaScript counts milliseconds
    seconds = float(stamp or 0)
    if not 0 <= seconds <= LATEST_TIME:
        raise InvalidEvent("out of range", path)
    return seconds
