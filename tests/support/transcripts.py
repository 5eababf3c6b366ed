"""One story, a list of `(tool, arguments, result)` steps, written in each format that can be imported."""

import json

from runvitals.events import Action
from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.importing.reading import read_sources
from runvitals.streams.log import Arrival, Rejection
from runvitals.times import format_time
from tests.support.paths import ROOT

RECORDED = ROOT / "tests/sources/recorded"
START = 1_772_355_600
LOOP = [("search", {"q": "refunds"}, "No results.")] * 5


def openai(steps):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    for number, (tool, arguments, result) in enumerate(steps):
        call = {"id": f"c{number}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    return messages


def responses(steps):
    items = [{"role": "user", "content": "Go."}]
    for number, (tool, arguments, result) in enumerate(steps):
        call_id = {"call_id": f"c{number}"}
        items.append({"type": "reasoning", "summary": []})
        items.append({"type": "function_call", "name": tool, "arguments": json.dumps(arguments)} | call_id)
        items.append({"type": "function_call_output", "output": result} | call_id)
    return items


def anthropic(steps, **result_fields):
    messages = [{"role": "user", "content": "Go."}]
    for number, (tool, arguments, result) in enumerate(steps):
        use = {"type": "tool_use", "id": f"c{number}", "name": tool, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": f"c{number}", "content": [text_block(result)]}
        messages.append({"role": "assistant", "content": [text_block("Looking."), use]})
        messages.append({"role": "user", "content": [answer | result_fields]})
    return messages


def text_block(text):
    return {"type": "text", "text": text}


def claude_code(messages, start=0, **fields):
    """Anthropic messages as a session's lines, a second apart."""
    return [
        {"type": message["role"], "message": message, "sessionId": "s1", "timestamp": stamp(start + number)}
        | fields
        for number, message in enumerate(messages)
    ]


def atif(steps):
    written = [{"source": "user", "message": "Go."}]
    for number, (tool, arguments, result) in enumerate(steps):
        call = {"tool_call_id": f"c{number}", "function_name": tool, "arguments": arguments}
        observation = {"results": [{"source_call_id": f"c{number}", "content": result}]}
        written.append({"source": "agent", "tool_calls": [call], "observation": observation})
    return {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": {"name": "coder"}, "steps": written}


def otlp(steps, first=0):
    spans = []
    for number, (tool, arguments, result) in enumerate(steps, first):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        span = {"traceId": "ab" * 16, "spanId": f"{number + 2:016x}", "parentSpanId": f"{1:016x}"}
        span["startTimeUnixNano"] = (START + 2 * number) * 10**9
        span["endTimeUnixNano"] = (START + 2 * number + 1) * 10**9
        span["attributes"] = [
            {"key": key, "value": {"stringValue": text}} for key, text in attributes.items()
        ]
        spans.append(span)
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def stamp(seconds):
    return format_time(START + seconds)


def json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


class Imported:
    """What reading some sources gave."""

    def __init__(self, *specs, **options):
        self.items = list(read_sources(specs, **options))
        self.events = [item.event for item in self.items if isinstance(item, Arrival)]
        self.problems = [str(item) for item in self.items if isinstance(item, Rejection)]
        self.actions = self.of_type(Action)
        self.run_ids = list(dict.fromkeys(event.run_id for event in self.events))

    def of_type(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def alarms(self):
        return [
            change.to for change in Replay().run(self.items) if change.severity in ("warning", "critical")
        ]
