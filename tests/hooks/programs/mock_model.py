"""A scripted model that speaks just enough of Anthropic's, OpenAI's and Google's streaming APIs."""

import json
from typing import NamedTuple

from tests.support.local_http import LocalHttp


class Asked(NamedTuple):
    """What a script knows of a request."""

    turn: int
    """How many times the model has answered in this conversation."""
    first: str
    """The conversation up to the model's first answer, as JSON."""
    conversation: str


class Call(NamedTuple):
    tool: str
    arguments: dict
    namespace: str | None = None


class Script(NamedTuple):
    """What Codex's default model sends in place of calls."""

    source: str


class MockModel(LocalHttp):
    """`script(asked)` returns a final text, or a list of shell commands and `Call`s to make at once."""

    def __init__(self, script):
        super().__init__(self._answer)
        self.asked = []
        self._script = script

    def _answer(self, request):
        api = next((api for route, api in _APIS.items() if request.path.split("?")[0].endswith(route)), None)
        if api is None:
            return 404, b"{}"
        field, is_answer, stream = api
        body = json.loads(request.body)
        messages = body[field]
        answers = [place for place, message in enumerate(messages) if is_answer(message)]
        turn = sum(place - 1 not in answers for place in answers)
        asked = Asked(turn, json.dumps(messages[: min(answers, default=None)]), json.dumps(messages))
        has_tools = body.get("tools") or any(message.get("tools") for message in messages)
        if has_tools:
            self.asked.append(asked)
        # A request with no tools is the program's own, such as for a title.
        reply = self._script(asked) if has_tools else "Fine."
        events = stream(reply, f"{len(self.asked):04}", body)
        text = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return 200, text.encode(), {"Content-Type": "text/event-stream"}


def _calls(reply, shell, field):
    return [Call(shell, {field: call}) if isinstance(call, str) else call for call in reply]


def _anthropic(reply, number, body):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if isinstance(reply, str):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
    else:
        blocks = [
            (
                {"type": "tool_use", "id": f"toolu_{number}_{place}", "name": call.tool, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
            )
            for place, call in enumerate(_calls(reply, "Bash", "command"))
        ]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(reply, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _openai(reply, number, body):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    if type(reply) is list and "tools" not in body and not any(getattr(one, "namespace", 0) for one in reply):
        calls = _calls(reply, "exec_command", "cmd")
        reply = Script(
            "".join(f"text(await tools.{one.tool}({json.dumps(one.arguments)}));" for one in calls)
        )
    if isinstance(reply, str):
        items = [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
        ]
    elif isinstance(reply, Script):
        items = [
            {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": reply.source}
        ]
    else:
        items = [
            {
                "type": "function_call",
                "call_id": f"call_{number}_{place}",
                "name": call.tool,
                "namespace": call.namespace,
                "arguments": json.dumps(call.arguments),
            }
            for place, call in enumerate(_calls(reply, "exec_command", "cmd"))
        ]
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    usage["input_tokens_details"] = {"cached_tokens": 900}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def _google(reply, number, body):
    if isinstance(reply, str):
        parts = [{"text": reply}]
    else:
        calls = _calls(reply, "run_shell_command", "command")
        parts = [{"functionCall": {"name": call.tool, "args": call.arguments}} for call in calls]
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 20}
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage | {"totalTokenCount": 1020},
    }


_APIS = {
    "/v1/messages": ("messages", lambda message: message["role"] == "assistant", _anthropic),
    "/v1/responses": (
        "input",
        lambda item: (
            item.get("role") == "assistant" or item.get("type") in ("function_call", "custom_tool_call")
        ),
        _openai,
    ),
    ":streamGenerateContent": ("contents", lambda content: content["role"] == "model", _google),
}
