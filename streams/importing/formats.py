"""Tells formats apart by content, and hands each JSON value to the importer of its format."""

from collections.abc import Iterable, Iterator
from typing import Any

from runvitals.errors import InvalidEvent
from runvitals.events import EVENT_TYPES
from runvitals.messages.dialects import is_message
from runvitals.streams.importing.chat import ChatImporter
from runvitals.streams.importing.importer import HELP, Importer, Origin, likely_format, look_alike
from runvitals.streams.importing.json_values import TOO_DEEP, Entry, Unparsed
from runvitals.streams.importing.recorder import EventIds
from runvitals.streams.importing.sessions.atif import AtifImporter
from runvitals.streams.importing.sessions.claude_code import ClaudeCodeImporter
from runvitals.streams.importing.sessions.codex import CodexImporter
from runvitals.streams.importing.sessions.gemini_cli import GeminiCliImporter
from runvitals.streams.importing.span_files import OtlpImporter
from runvitals.streams.log import Arrival, ClockReading, Item, Rejection
from runvitals.streams.log.policies import decode_policy
from runvitals.times import LATEST_TIME, parse_time
from runvitals.wire import MAX_EVENT_BYTES, encode_event, event_from_fields

_CHATS = ("openai", "anthropic", "bedrock", "gemini", "ai-sdk", "langchain", "pydantic-ai")
# In the order of recognition: a later format's marks may also occur in an earlier one.
_IMPORTERS: dict[str, type[Importer]] = {
    "otlp": OtlpImporter,
    "atif": AtifImporter,
    "claude-code": ClaudeCodeImporter,
    "codex": CodexImporter,
    "gemini-cli": GeminiCliImporter,
    **dict.fromkeys(_CHATS, ChatImporter),
}
FORMATS = ("events", *_IMPORTERS)

_FEW = 5
_MOST_HELD = 1000
_MOST_NUMBERED_RUNS = 20_000


def read_items(entries: Iterable[Entry], origin: Origin, format: str | None) -> Iterator[Item]:
    """What was left unread gathers in `origin.unread`, for the caller to report. A live file reports it."""
    items = numbered(_read(entries, origin, format), origin)
    return items if origin.live else _unless_all_is_rejected(items, origin)


def numbered(items: Iterator[Item], origin: Origin) -> Iterator[Item]:
    """If `origin` asks for it, the events of one source that have no id get one."""
    runs: dict[str, EventIds] = {}

    def with_id(item: Item) -> Item:
        if isinstance(item, Arrival) and not (event := item.event).id:
            ids = runs[event.run_id] = runs.pop(event.run_id, EventIds())
            ids.mark(origin.digester, ids.marks or origin.when(event.run_id, event.ts), encode_event(event))
            ids.give(event)
            if len(runs) > _MOST_NUMBERED_RUNS:
                del runs[next(iter(runs))]
        return item

    return map(with_id, items) if origin.numbers_events else items


def _unless_all_is_rejected(items: Iterator[Item], origin: Origin) -> Iterator[Item]:
    """A file of some other kind gets one message, and not one a line."""
    held: list[Rejection] = []
    count = 0
    for item in items:
        if not isinstance(item, Rejection):
            yield from held
            if count > len(held):
                yield Rejection(held[-1].place, f"{count - len(held):,} records after this one are bad too")
            yield item
            yield from items
            return
        count += 1
        if count <= _MOST_HELD:
            held.append(item)
    if count <= _FEW:
        yield from held
    else:
        place, problem = held[0].place, held[0].problem.partition(";")[0]
        yield Rejection(place, f"{problem}; none of this file's {count:,} records could be read; {HELP}")


def _read(entries: Iterable[Entry], origin: Origin, format: str | None) -> Iterator[Item]:
    """Without `format`, a value that bears no format's marks is read as the one before it was."""
    importers = {kind: kind(origin) for kind in _IMPORTERS.values()}
    importer = importers[_IMPORTERS[format]] if format in _IMPORTERS else None
    is_known = format is not None
    reported = likely = foreign = None
    is_first = format is None
    for value, origin.line, length, origin.array in entries:
        try:
            if type(value) is Unparsed:
                raise InvalidEvent(value.problem)
            if is_first:
                foreign, is_first = None if _is_record(value) else look_alike(value), False
            if foreign:
                origin.unread_format(foreign)
                yield from origin.unread.drain() if origin.live else ()
                continue
            if format is None:
                if _is_record(value):
                    importer, is_known = None, True
                elif likely and not is_known and is_message(value):
                    pass  # a message among another program's records
                elif type(importer) is not ChatImporter and importer and importer.recognises(value):
                    pass  # as most lines do
                elif found := next((one for one in importers.values() if one.recognises(value)), None):
                    importer, is_known = found, True
            if importer is not None:
                yield from importer.read(value)
            elif is_known or (not (likely := likely or likely_format(value)) and _resembles_event(value)):
                yield _read_record(value, length)
            else:
                origin.unread_format(likely)
        except RecursionError:
            yield origin.rejection(TOO_DEEP)
        except InvalidEvent as error:
            if (rejection := origin.rejection(error)) != reported:  # one line may hold many values
                yield (reported := rejection)
        if origin.live:
            yield from origin.unread.drain()
    origin.format = next((name for name, kind in _IMPORTERS.items() if type(importer) is kind), "JSON")
    for importer in importers.values():
        yield from importer.finish()


def _is_record(value: object) -> bool:
    """One of the product's own: an event, or a policy that was in force among them."""
    is_event = type(value) is dict and "run_id" in value and "type" in value and "ts" in value
    return is_event or _is_policy(value)


def _resembles_event(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return "run_id" in value or "ts" in value or str(value.get("type")) in EVENT_TYPES


def _read_record(fields: Any, length: int) -> Arrival | ClockReading:
    if _is_policy(fields):
        return _policy(fields)
    if length > MAX_EVENT_BYTES:
        raise InvalidEvent(f"over the limit of {MAX_EVENT_BYTES} bytes for an event")
    event = event_from_fields(fields)
    observed_at = _observed_at(fields)
    return Arrival(event, event.ts if observed_at is None else observed_at)


def _is_policy(value: object) -> bool:
    """As `export` writes it."""
    return type(value) is dict and value.get("type") == "policy" and "document" in value


def _policy(fields: dict[str, Any]) -> ClockReading:
    observed_at = _observed_at(fields) or 0.0
    try:
        return ClockReading(observed_at, decode_policy(fields | {"observed_at": observed_at}))
    except ValueError as error:
        raise InvalidEvent(str(error), "policy") from None


def _observed_at(fields: dict[str, Any]) -> float | None:
    observed_at = fields.get("observed_at")
    if observed_at is None:
        return None
    try:
        if type(observed_at) is str:
            observed_at = parse_time(observed_at)
    except ValueError as error:
        raise InvalidEvent(str(error), "observed_at") from None
    if type(observed_at) not in (float, int) or not 0 <= observed_at <= LATEST_TIME:
        raise InvalidEvent("expected an RFC 3339 time or epoch seconds", "observed_at")
    return float(observed_at)
