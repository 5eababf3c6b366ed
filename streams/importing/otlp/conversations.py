"""Calls that only a model's spans show, and requests that each have a trace of their own.

A request holds the calls that the model last made, and their results. So a plain SDK, or a gateway in front
of any agent, shows all that a tool's span would, one request later.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from msgspec.structs import replace

from runvitals.digests import BegunCall, Digester, StepDigests
from runvitals.digests.canonical import parse_container
from runvitals.errors import InvalidEvent
from runvitals.messages.dialects import is_message, offered_tools, read_message
from runvitals.messages.parts import Answer, Call, Part, Prompt, Result, dig
from runvitals.refusals import BLOCKED, UNKNOWN_TOOL, says_no_such_tool
from runvitals.streams.importing.otlp.spans import TOLD, Exchange, RawSpan, Span, ToldCall, as_name
from runvitals.tables.compact import fingerprint, keep_latest

MAX_REMEMBERED = 50_000

_UNIQUE_FROM = 12
"""A provider's ids of calls are long and random. Some have none, and others count from `call_0`."""
_UNSEEN_CALL = BegunCall("", "unseen", "null")
_FLAT_PREFIXES = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_FLAT_FIELD = re.compile(
    r"(?P<place>\d{1,9})\.(?:message\.)?(?:tool_calls\.(?P<call>\d{1,9})\.(?:tool_call\.)?(?:function\.)?)?"
    r"(?:contents?\.\d+\.message_content\.)?(?P<name>role|content|text|tool_call_id|id|name|arguments)"
)


def messages_of(raw: RawSpan, side: str) -> list[Any]:
    """The request's or the answer's, from whichever attributes hold them best."""
    whole = _parsed(raw.first(f"gen_ai.{side}.messages"))
    if not whole and side == "input":
        body = _parsed(raw.first("input.value"))
        whole = dig(body, "messages") or dig(body, "input") or dig(body, "contents")
    if isinstance(whole, list) and any(map(is_message, whole)):
        return [message for message in whole if isinstance(message, dict)]
    messages: dict[int, dict[str, Any]] = {}
    for key, value in raw.attributes.items():
        if key.startswith(_FLAT_PREFIXES[side]) and (found := _FLAT_FIELD.fullmatch(key.split(".", 2)[2])):
            fields = messages.setdefault(int(found["place"]), {})
            if found["call"]:
                fields = fields.setdefault("tool_calls", {}).setdefault(found["call"], {})
            is_text = found["name"] == "text"
            fields["content" if is_text else found["name"]] = (
                f"{fields.get('content', '')}{value}" if is_text else value
            )
    for message in messages.values():
        message["tool_calls"] = list(message.get("tool_calls", {}).values())
    if not messages and side == "output":  # The history took up all the attributes that a span may have.
        match _parsed(raw.first("output.value")):
            case {"choices": [{"message": dict(answer)}, *_]} | ({"role": "assistant"} as answer):
                return [answer]
    return [messages[place] for place in sorted(messages)]


def parts_of(messages: Iterable[Any]) -> list[Part]:
    """One that cannot be read costs no other."""
    parts = []
    for message in messages:
        with suppress(InvalidEvent):
            parts += read_message(message)
    return parts


def read_exchange(raw: RawSpan, asked: list[Any], answer: list[Part], digester: Digester) -> Exchange:
    """Only the two ends of the history are read, as each request repeats all that came before."""
    place, last, since = len(asked), list[Part](), list[Part]()
    while place:
        parts = parts_of(asked[place - 1 : place])
        is_answer = any(isinstance(part, Answer | Call) for part in parts)
        if last and not is_answer:
            break
        (last if is_answer else since)[:0] = parts
        place -= 1
    opening = chain.from_iterable(parts_of([message]) for message in asked)
    first_prompt = repr(next(opening, None))
    first_call = next((part for part in chain(opening, answer) if isinstance(part, Call)), None)
    offered = offered_tools(raw.first("gen_ai.tool.definitions")) or {}

    def begin(call: Call) -> BegunCall:
        tool = as_name(call.tool) or "tool"
        return digester.begin(tool, call.arguments, at=raw.start_ns / 1e9, access=offered.get(tool))

    def mark(parts: list[Part], depth: int) -> str:
        """An answer's, by which the request that goes on from it is known."""
        unique = next(
            (part.id for part in parts if isinstance(part, Call | Result) and _is_unique(part)), None
        )
        said = [part.text if isinstance(part, Answer) else part[:2] for part in parts if any(part[:2])]
        return fingerprint(ascii(unique or (first_prompt, depth, said))).hex()

    calls, told = [part for part in last if isinstance(part, Call)], []
    for number, result in enumerate(part for part in since if isinstance(part, Result)):
        call = next((one for one in calls if one.id == result.id), None) or (calls[0] if calls else None)
        calls = [one for one in calls if one is not call]
        begun, error = begin(call) if call else _UNSEEN_CALL, result.error
        if is_made_up := says_no_such_tool(begun.tool, result.content):
            error = BLOCKED
        key = fingerprint(ascii((result.id, None if _is_unique(result) else (place, number)))).hex()
        step = digester.finish(begun, result.content, error=error)
        told.append(ToldCall(key, UNKNOWN_TOOL if is_made_up else begun.tool, step))
    prompt = next((part for part in reversed(since) if isinstance(part, Prompt)), None)
    return Exchange(
        results=told,
        asks={
            fingerprint(ascii((call.id, None))).hex(): begin(call)._replace(arguments="")
            for call in answer
            if isinstance(call, Call) and _is_unique(call)
        },
        prompt=prompt and digester.user_input(prompt.content),
        follows=mark(last or since, place) if last or told else None,
        mark=mark(answer, len(asked)),
        name=as_name(raw.first("gen_ai.conversation.id", "session.id")),
        opening=fingerprint(ascii(first_call.id)).hex() if first_call and _is_unique(first_call) else None,
    )


def _is_unique(part: Call | Result) -> bool:
    return len(str(part.id)) >= _UNIQUE_FROM


def _parsed(value: object) -> object:
    return parse_container(value) if isinstance(value, str) else value


class Conversations:
    """Gives the requests of one conversation one trace, and each call that they tell of a span."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[str]] = {}
        """By an answer's mark, the runs that have come that far. Equal conversations may swap."""
        self._run_of_span: dict[str, str | None] = {}
        """So that a batch which is sent again is placed alike."""
        self._asked: dict[str, BegunCall] = {}
        """For a provider that keeps the history itself, and is sent only the results."""

    def placed(self, trace: list[Span], is_known: bool) -> Iterator[Span]:
        """`trace` is one trace's spans in hand. It `is_known` if some have come before."""
        requests = [span for span in trace if span.role == "model"]
        ids = {span.id for span in requests}
        outermost = [span for span in requests if span.parent_id not in ids]
        is_bare = all(
            span.role in ("model", "other") and not (span.agent or span.invocation) for span in trace
        )
        exchange = next((span.exchange for span in requests if span.exchange), None)
        if exchange and is_bare and len(outermost) == 1:
            request = outermost[0]
            if request.id not in self._run_of_span:
                # A trace that has sent spans before may be a whole agent's, unless the request is its root.
                is_whole = any(span.is_entry for span in trace) or exchange.follows in self._waiting
                is_alone = request.parent_id is None or (is_whole and not is_known)
                run_id = self._run_of(request, exchange) if is_alone else None
                keep_latest(self._run_of_span, request.id, run_id, MAX_REMEMBERED)
            if run_id := self._run_of_span[request.id]:
                trace = list(_as_part_of(run_id, request, requests, exchange))
        for span in sorted(trace, key=lambda span: span.end):
            yield span
            yield from self._calls_told_by(span, span.exchange) if span.exchange else ()

    def _run_of(self, request: Span, exchange: Exchange) -> str | None:
        """Other servers have no such memory, so a run is named, if it can be, by what each request holds."""
        waiting = self._waiting.get(exchange.follows or "", [])
        joined = waiting[0] if waiting else None
        if joined and not request.failure:
            del waiting[0]
        run_id = exchange.name or joined or exchange.opening or request.trace_id
        if not request.failure:
            peers = self._waiting.get(exchange.mark, [])[-100:]
            keep_latest(self._waiting, exchange.mark, [*peers, run_id], MAX_REMEMBERED)
        return run_id if exchange.name or joined or exchange.results or request.calls_a_tool else None

    def _calls_told_by(self, request: Span, exchange: Exchange) -> Iterator[Span]:
        for key, begun in exchange.asks.items():
            keep_latest(self._asked, key, begun, MAX_REMEMBERED)
        for key, tool, step in exchange.results:
            if not tool:
                asked = self._asked.get(key, BegunCall("(unseen)", None, ""))
                tool, step = asked.tool, step._replace(signature=asked.signature, access=asked.access)
            yield told_span(request, key, tool, step)


def _as_part_of(run_id: str, request: Span, requests: list[Span], exchange: Exchange) -> Iterator[Span]:
    """A final answer ends the run, as an agent's span would."""
    agent_id = f"{TOLD}{request.id}"
    goes_on = any(span.calls_a_tool or span.failure for span in requests)
    is_final = not goes_on and any(span.shows_its_answer for span in requests)
    for span in requests:
        yield replace(
            span,
            trace_id=run_id,
            parent_id=agent_id if span is request else span.parent_id,
            is_entry=True,
            first_trace=span.trace_id,
            exchange=exchange if span is request else None,
        )
    if is_final or (request.failure and request.ending):
        yield replace(
            request,
            trace_id=run_id,
            id=agent_id,
            parent_id=None,
            role="agent",
            exchange=None,
            first_trace=request.trace_id,
        )


def told_span(request: Span, key: str, tool: str, step: StepDigests) -> Span:
    """It ended by the time that the request began."""
    return replace(
        request,
        id=f"{TOLD}{key}",
        role="tool",
        end=request.start,
        is_entry=False,
        invocation=request.invocation or (request.first_trace and TOLD),
        tool=tool,
        step=step,
        batch=request.id,
        failure=None,
        ending=None,
        exchange=None,
    )
