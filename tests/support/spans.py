"""Spans in OTLP JSON, in shapes that are hard to get from a framework. Times are seconds from START."""

import asyncio
import itertools

from runvitals.streams.importing.otlp.json_export import read_export
from runvitals.streams.importing.otlp.trace import Trace
from runvitals.streams.importing.otlp.traces import LiveTraces, TraceMemory
from runvitals.streams.log import Arrival
from runvitals.tables.engine import judge
from runvitals.tables.policy import DEFAULT_POLICY
from tests.support.timeline import START

TRACE_ID = "ab" * 16
_IDS = itertools.count(1)


def pairs(attributes):
    return [
        {"key": key, "value": _any_value(value)} for key, value in attributes.items() if value is not None
    ]


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def span(start, end, parent=None, attributes=None, error=None, **fields):
    return {
        "traceId": TRACE_ID,
        "spanId": f"{next(_IDS):016x}",
        "parentSpanId": parent["spanId"] if parent else "",
        "name": "span",
        "startTimeUnixNano": str(int((START + start) * 1e9)),
        "endTimeUnixNano": str(int((START + end) * 1e9)),
        "attributes": pairs(attributes or {}),
        "status": {} if error is None else {"code": 2, "message": error},
    } | fields


def _operation(name):
    def make(start, end, parent=None, attributes=None, **fields):
        return span(start, end, parent, {"gen_ai.operation.name": name} | (attributes or {}), **fields)

    return make


agent, chat, _tool = map(_operation, ("invoke_agent", "chat", "execute_tool"))


def tool(
    start, parent, arguments='{"q":"same"}', result="the same long answer, again", *, lasts=0.5, **fields
):
    attributes = {
        "gen_ai.tool.name": fields.pop("name", "search"),
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return _tool(start, start + lasts, parent, attributes | fields.pop("attributes", {}), **fields)


def export(*spans, resource=None):
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": list(spans)}]}
    return {"resourceSpans": [group]}


def at_once(*spans, resource=None):
    """The events, as from a file."""
    return TraceMemory().read(read_export(export(*spans, resource=resource)).spans)[0]


def as_they_end(*spans):
    """The events, as from an exporter that sends each span when it ends."""
    trace = Trace()
    ended = sorted(spans, key=lambda each: int(each["endTimeUnixNano"]))
    return [event for each in ended for event in trace.read(read_export(export(each)).spans)]


def by_two_servers(*spans):
    """The events, as from two servers over one log that take the spans in turn."""
    ended = sorted(spans, key=lambda each: int(each["endTimeUnixNano"]))
    return in_turn(*([each] for each in ended))


def in_turn(*batches, servers=2, share=True):
    log = []

    async def store(events):
        log.extend(events)

    async def recall(run_ids):
        return {TRACE_ID: log[-200:]} if log and share else {}

    async def post():
        replicas = itertools.cycle([LiveTraces(store, recall) for _ in range(servers)])
        for batch in batches:
            await next(replicas).take(read_export(export(*batch)).spans)

    asyncio.run(post())
    return log


def judged(events):
    """The verdict changes, with an hour of silence after the last event."""
    observed = itertools.accumulate((event.ts for event in events), max)
    arrivals = list(map(Arrival, events, observed))
    return judge(arrivals, DEFAULT_POLICY, max(event.ts for event in events) + 3000)


def alarms(events):
    return [change.to for change in judged(events) if change.severity in ("warning", "critical")]


def stop_verdict(events):
    return [change.to for change in judged(events) if change.check == "stop"][-1]


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]
