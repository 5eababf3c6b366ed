"""Spans in OTLP JSON, in shapes that are hard to get from a framework. Times are seconds from START."""

import asyncio
import itertools

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.importing.otlp.json_export import read_export
from runvitals.streams.importing.otlp.traces import LiveTraces, TraceMemory
from runvitals.streams.log import Arrival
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
    memory = TraceMemory()
    return memory.read(memory.place(read_export(export(*spans, resource=resource)).spans))[0]


def as_they_end(*spans):
    """The events, as from an exporter that sends each span when it ends."""
    return in_turn(*([each] for each in by_end(spans)), servers=1, recalls=False)


def in_batches(*spans):
    """The events, as from an exporter that sends what has ended every five seconds."""
    batches = itertools.groupby(by_end(spans), lambda each: int(each["endTimeUnixNano"]) // 5_000_000_000)
    return in_turn(*(list(batch) for _, batch in batches), servers=1, recalls=False)


def by_end(spans):
    return sorted(spans, key=lambda each: int(each["endTimeUnixNano"]))


def by_two_servers(*spans):
    """The events, as from two servers over one log that take the spans in turn."""
    return in_turn(*([each] for each in by_end(spans)))


def in_turn(*batches, servers=2, share=True, recalls=True, resource=None):
    log = []

    async def store(events):
        log.extend(events)

    async def recall(run_ids):
        return {run_id: [one for one in log if one.run_id == run_id][-200:] for run_id in run_ids if share}

    async def post():
        replicas = itertools.cycle([LiveTraces(store, recall if recalls else None) for _ in range(servers)])
        for batch in batches:
            await next(replicas).take(read_export(export(*batch, resource=resource)).spans)

    asyncio.run(post())
    return log


def judged(events):
    """The verdict changes, with an hour of silence after the last event."""
    observed = itertools.accumulate((event.ts for event in events), max)
    arrivals = list(map(Arrival, events, observed))
    return list(Replay(until=max(event.ts for event in events) + 3000, incidents=True).run(arrivals))


def alarms(events):
    """But for the one that follows from stopping in a loop."""
    raised = [change.to for change in judged(events) if change.severity in ("warning", "critical")]
    return [name for name in raised if name != "undelivered" or "stuck_loop" not in raised]


def stop_verdict(events):
    return [change.to for change in judged(events) if change.check == "stop" and not change.parent_run_id][-1]


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]
