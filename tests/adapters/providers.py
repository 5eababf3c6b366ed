"""Providers' answers as they are on the wire, for the real model classes on a mock transport."""

import json

import httpx2

from tests.adapters.support import SECRET

MOCK = {"api_key": "mock", "base_url": "http://127.0.0.1:9", "max_retries": 0}
OPENAI_OVERFLOW = {"error": {"message": f"Too long: {SECRET}", "code": "context_length_exceeded"}}
ANTHROPIC_OVERFLOW = {
    "type": "error",
    "error": {
        "type": "invalid_request_error",
        "message": "prompt is too long: 210000 tokens > 200000 maximum",
    },
}
BUSY = {"error": {"message": f"Slow down, {SECRET}", "code": "rate_limit_exceeded"}}


class Provider:
    """Gives each body in turn, and keeps the requests."""

    def __init__(self, *bodies, http=httpx2):
        self.requests = []
        self._bodies, self._http = iter(bodies), http
        self.transport = http.MockTransport(self._answer)

    def _answer(self, request):
        self.requests.append(request.content)
        body = next(self._bodies)
        if body.get("object") == "response" and json.loads(request.content).get("stream"):
            event = {"type": f"response.{body['status']}", "response": body, "sequence_number": 0}
            headers = {"content-type": "text/event-stream"}
            return self._http.Response(200, text=f"data: {json.dumps(event)}\n\n", headers=headers)
        return self._http.Response(429 if body is BUSY else 400 if "error" in body else 200, json=body)


def chat(finish_reason="stop", **message):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": SECRET} | message,
    }
    return {
        "id": "chat-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-2024-08-06",
        "choices": [choice],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 400}},
    }


def chat_call(tool, arguments, call_id="call-1"):
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments}}
    return chat("tool_calls", content=None, tool_calls=[call])


def response(cut_off_by=None, refusal=None):
    status = "incomplete" if cut_off_by else "completed"
    text = {"type": "output_text", "text": SECRET, "annotations": []}
    part = {"type": "refusal", "refusal": refusal} if refusal else text
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o-2024-08-06",
        "status": status,
        "incomplete_details": cut_off_by and {"reason": cut_off_by},
        "output": [
            {"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part]}
        ],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 1000,
            "output_tokens": 100,
            "total_tokens": 1100,
            "input_tokens_details": {"cached_tokens": 400, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def anthropic(stop_reason="end_turn"):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [{"type": "text", "text": SECRET}],
        "stop_reason": stop_reason,
        "usage": {
            "input_tokens": 500,
            "output_tokens": 100,
            "cache_read_input_tokens": 400,
            "cache_creation_input_tokens": 100,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 0},
        },
    }


def ollama(done_reason="stop"):
    message = {"role": "assistant", "content": SECRET}
    counts = {"prompt_eval_count": 1000, "eval_count": 100}
    return {"model": "llama3", "message": message, "done": True, "done_reason": done_reason} | counts
