"""Tells formats apart by content, and hands each JSON value to the importer of its format."""

from collections.abc import Iterable, Iterator

from runvitals.streams.records import Item, Rejection
from runvitals.streams.sources.chat import ChatImporter
from runvitals.streams.sources.event_lines import is_record, read_record, resembles_event
from runvitals.streams.sources.importer import Importer, Origin
from runvitals.streams.sources.json_values import TOO_DEEP, Entry, Unparsed
from runvitals.streams.sources.messages import is_message
from runvitals.streams.sources.otlp import OtlpImporter
from runvitals.streams.sources.sessions.atif import AtifImporter
from runvitals.streams.sources.sessions.claude_code import ClaudeCodeImporter
from runvitals.streams.sources.sessions.codex import CodexImporter
from runvitals.streams.sources.sessions.gemini_cli import GeminiCliImporter
from runvitals.streams.sources.unread import HELP, likely_format
from runvitals.wire import InvalidEvent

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


def read_items(entries: Iterable[Entry], origin: Origin, format: str | None) -> Iterator[Item]:
    """What was left unread gathers in `origin.unread`, for the caller to report. A live file reports it."""
    items = _read(entries, origin, format)
    return items if origin.live else _unless_all_is_rejected(items, origin)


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
    reported = likely = None
    for value, origin.line, length, origin.array in entries:
        try:
            if type(value) is Unparsed:
                raise InvalidEvent(value.problem)
            if format is None:
                if is_record(value):
                    importer, is_known = None, True
                elif likely and not is_known and is_message(value):
                    pass  # a message among another program's records
                elif found := next((one for one in importers.values() if one.recognises(value)), None):
                    importer, is_known = found, True
            if importer is not None:
                yield from importer.read(value)
            elif is_known or (not (likely := likely or likely_format(value)) and resembles_event(value)):
                yield read_record(value, length)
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
