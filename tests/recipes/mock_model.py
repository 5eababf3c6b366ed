"""A scripted model behind OpenAI's, Anthropic's and Google's APIs."""

import json
import secrets

from tests.support.local_http import LocalHttp

FINAL = "That is all that I could do."


class MockModel(LocalHttp):
    """It makes the calls, each a tool's name and its arguments, one a turn, and then answers."""

    def __init__(self, calls):
        super().__init__(self._answer)
        self._calls = list(calls)

    def _answer(self, request):
        api = next((api for route, api in _APIS.items() if request.path.split("?")[0].endswith(route)), None)
        if api is None:
            return 404, b"{}"
        body, call = json.loads(request.body), None
        offered = json.dumps(body.get("tools"))
        if self._calls and "search" in offered:
            name, arguments = self._calls.pop(0)
            call = (
                f"call_{secrets.token_hex(12)}",
                f"mcp__shop__{name}" if "mcp__shop" in offered else name,
                arguments,
            )
        elif "final_answer" in offered:  # as smolagents ends
            call = "call_last", "final_answer", {"answer": FINAL}
        whole, pieces = api(call, body)
        if not body.get("stream"):
            return 200, json.dumps(whole).encode(), {"Content-Type": "application/json"}
        events = [f"data: {json.dumps(one)}\n\n" for one in pieces]
        if api is _anthropic:
            events = [f"event: {one['type']}\n{event}" for one, event in zip(pieces, events, strict=True)]
        return 200, "".join(events).encode(), {"Content-Type": "text/event-stream"}


def _openai(call, body):
    message = {"role": "assistant", "content": None if call else FINAL}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    about = {"id": f"chat_{call and call[0]}", "created": 1, "model": body["model"]}
    usage = {"usage": {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}}
    chunks = [{"choices": [choice | {"delta": message}]}, {"choices": []} | usage]
    whole = about | usage | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [about | chunk | {"object": "chat.completion.chunk"} for chunk in chunks]


def _anthropic(call, body):
    block, delta = {"type": "text", "text": FINAL}, {"type": "text_delta", "text": FINAL}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    usage, end = (
        {"input_tokens": 1000, "output_tokens": 20},
        {"stop_reason": "tool_use" if call else "end_turn"},
    )
    message = {
        "id": f"msg_{call and call[0]}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
    }
    return message | end | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": block | ({"input": {}} if call else {"text": ""}),
        },
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _google(call, body):
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": FINAL}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "totalTokenCount": 1020}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}, []


_APIS = {"/chat/completions": _openai, "/v1/messages": _anthropic, ":generateContent": _google}
