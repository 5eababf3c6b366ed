"""Has each Python library play one story against a mock, and save it as its users would.

Usage: python libraries.py FOLDER NAME...    Each name needs its library installed.
"""

import json
import sys
from pathlib import Path

PROMPT, ANSWER = "Find the refund policy.", "I give up."
TURNS = [
    [("search", {"q": "refunds"}), ("open_page", {"page": 9})],
    *[[("search", {"q": "returns"})]] * 5,
    [],
]
GPT, CLAUDE, GEMINI = "gpt-4.1", "claude-sonnet-4-5", "gemini-2.5-flash"


def search(q: str) -> str:
    """Search the help pages."""
    return "Refunds are paid within five working days." if q == "refunds" else "No results."


def open_page(page: int) -> str:
    """Open a help page."""
    raise ValueError(f"Error: page {page} does not exist")


def run(tool, arguments):
    """The result, and whether it is a failure."""
    try:
        return globals()[tool](**arguments), False
    except ValueError as error:
        return str(error), True


def turns():
    for number, calls in enumerate(TURNS):
        yield number, [(f"call_{number}_{place}", *call) for place, call in enumerate(calls)]


def mock(write_body, log=None):
    import httpx2

    script = turns()

    def answer(request):
        body = write_body(*next(script))
        if log is not None:
            log.append({"request": json.loads(request.content), "response": body})
        return httpx2.Response(200, json=body)

    return httpx2.MockTransport(answer)


def chat_body(number, calls):
    called = [
        {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for id, tool, arguments in calls
    ]
    message = {"role": "assistant", "content": None if calls else ANSWER, "tool_calls": called or None}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {"id": f"chat_{number}", "object": "chat.completion", "created": 1, "model": GPT} | {
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 60}},
    }


def responses_body(number, calls, output=None):
    output = output or [
        {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)}
        for id, tool, arguments in calls
    ]
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return {"id": f"resp_{number}", "object": "response", "model": GPT, "status": "completed"} | {
        "output": output or [said],
        "usage": usage | {"input_tokens_details": {"cached_tokens": 60}},
    }


def openai_client(transport):
    import httpx2
    from openai import OpenAI

    return OpenAI(api_key="mock", http_client=httpx2.Client(transport=transport))


def openai_chat_log():
    log, messages = [], [{"role": "user", "content": PROMPT}]
    client = openai_client(mock(chat_body, log))
    for _, calls in turns():
        messages.append(client.chat.completions.create(model=GPT, messages=messages).choices[0].message)
        messages += [{"role": "tool", "tool_call_id": id, "content": run(*call)[0]} for id, *call in calls]
    return log


def openai_responses_log():
    log, options = [], {"input": PROMPT}
    client = openai_client(mock(responses_body, log))
    for _, calls in turns():
        response = client.responses.create(model=GPT, **options)
        log[-1]["response"] = response.to_dict()
        outputs = [{"type": "function_call_output", "call_id": id, "output": run(*c)[0]} for id, *c in calls]
        options = {"input": outputs, "previous_response_id": response.id}
    return [body for exchange in log for body in exchange.values()]


def openai_built_in_tools():
    from openai.types.responses import ResponseOutputItem
    from pydantic import TypeAdapter

    done, exit_2 = {"status": "completed"}, {"type": "exit", "exit_code": 2}
    sources = [{"type": "url", "url": "https://example.com/refunds"}]
    items = {
        "web_search_call": {"action": {"type": "search", "query": "refunds", "sources": sources}},
        "file_search_call": {"queries": ["refunds"], "results": [{"text": "Five working days."}]},
        "code_interpreter_call": {
            "code": "6 * 7",
            "container_id": "c",
            "outputs": [{"type": "logs", "logs": "42"}],
        },
        "image_generation_call": {"result": "aGk="},
        "mcp_list_tools": {"server_label": "desk", "tools": []},
        "mcp_call": {"server_label": "desk", "name": "ticket", "arguments": "{}", "status": "failed"},
        "shell_call": {"call_id": "s", "action": {"commands": ["make"]}},
        "shell_call_output": {"call_id": "s", "output": [{"stdout": "", "stderr": "no", "outcome": exit_2}]},
        "apply_patch_call": {"call_id": "p", "operation": {"type": "delete_file", "path": "a.py"}},
        "apply_patch_call_output": {"call_id": "p", "status": "failed", "output": "a.py is locked"},
        "computer_call": {"call_id": "c", "action": {"type": "screenshot"}, "pending_safety_checks": []},
        "computer_call_output": {"call_id": "c", "output": {"type": "computer_screenshot", "file_id": "f"}},
    }
    output = [{"type": kind, "id": f"item_{n}"} | done | item for n, (kind, item) in enumerate(items.items())]
    TypeAdapter(list[ResponseOutputItem]).validate_python(output)
    client = openai_client(mock(lambda number, calls: responses_body(number, calls, output)))
    return [client.responses.create(model=GPT, input=PROMPT).model_dump(mode="json", warnings=False)]


def anthropic_log():
    import httpx2
    from anthropic import Anthropic

    def body(number, calls):
        uses = [{"type": "tool_use", "id": id, "name": tool, "input": given} for id, tool, given in calls]
        return {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": CLAUDE} | {
            "content": uses or [{"type": "text", "text": ANSWER}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 20},
        }

    log, messages = [], [{"role": "user", "content": PROMPT}]
    client = Anthropic(api_key="mock", http_client=httpx2.Client(transport=mock(body, log)))
    for _, calls in turns():
        answer = client.messages.create(model=CLAUDE, max_tokens=99, messages=messages)
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": run(*call)[0], "is_error": run(*call)[1]}
            for id, *call in calls
        ]
        messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]
    return log


def bedrock_log():
    import boto3
    from botocore.stub import Stubber

    client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="x", aws_secret_access_key="x")
    log, messages = [], [{"role": "user", "content": [{"text": PROMPT}]}]
    with Stubber(client) as stubber:  # it checks both sides against the service's own schema
        for _, calls in turns():
            uses = [{"toolUse": {"toolUseId": id, "name": tool, "input": given}} for id, tool, given in calls]
            body = {
                "output": {"message": {"role": "assistant", "content": uses or [{"text": ANSWER}]}},
                "stopReason": "tool_use" if calls else "end_turn",
                "usage": {
                    "inputTokens": 40,
                    "cacheReadInputTokens": 60,
                    "outputTokens": 20,
                    "totalTokens": 120,
                },
            }
            stubber.add_response("converse", body | {"metrics": {"latencyMs": 1}})
            request = {"modelId": f"anthropic.{CLAUDE}-20250929-v1:0", "messages": list(messages)}
            log.append({"request": request, "response": client.converse(**request)})
            results = [
                {
                    "toolUseId": id,
                    "content": [{"text": run(*c)[0]}],
                    "status": ("success", "error")[run(*c)[1]],
                }
                for id, *c in calls
            ]
            content = [{"toolResult": result} for result in results]
            messages += [body["output"]["message"], {"role": "user", "content": content}]
    return log


def _gemini(log):
    import httpx2
    from google import genai

    def body(number, calls):
        parts = [{"functionCall": {"name": tool, "args": given}} for _, tool, given in calls]
        content = {"role": "model", "parts": parts or [{"text": ANSWER}]}
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "totalTokenCount": 120}
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "modelVersion": GEMINI} | {
            "usageMetadata": usage | {"candidatesTokenCount": 15, "thoughtsTokenCount": 5}
        }

    client = genai.Client(
        api_key="mock", http_options={"httpx_client": httpx2.Client(transport=mock(body, log))}
    )
    chat = client.chats.create(model=GEMINI, config={"tools": [search, open_page]})
    chat.send_message(PROMPT)
    return [content.model_dump(mode="json") for content in chat.get_history()]


def gemini_history():
    return [_gemini(None)]


def gemini_log():
    _gemini(log := [])
    return log


def _langchain():
    import httpx2
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=GPT, api_key="mock", http_client=httpx2.Client(transport=mock(chat_body)))
    agent = create_agent(model, [search, open_page], middleware=[ToolRetryMiddleware(max_retries=0)])
    return agent.invoke({"messages": [PROMPT]})["messages"]


def langchain_dumpd():
    from langchain_core.load import dumpd

    return [dumpd({"messages": _langchain()})]


def langchain_messages_to_dict():
    from langchain_core.messages import messages_to_dict

    return [messages_to_dict(_langchain())]


def langchain_model_dump():
    return [message.model_dump(mode="json") for message in _langchain()]


def pydantic_ai():
    import httpx2
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def open_page(page: int) -> str:
        raise ModelRetry(f"Page {page} does not exist")

    provider = OpenAIProvider(api_key="mock", http_client=httpx2.AsyncClient(transport=mock(chat_body)))
    agent = Agent(OpenAIChatModel(GPT, provider=provider), tools=[search, open_page])
    return [json.loads(agent.run_sync(PROMPT).all_messages_json())]


def atif_observations():
    """As Harbor's Terminus agent writes its raw content: commands in the message, and no `tool_calls`."""
    from harbor.models.trajectories import Trajectory

    steps = [{"source": "user", "message": PROMPT}]
    for number in range(6):
        message = {"analysis": f"Thought {number}.", "commands": [{"keystrokes": "make\n", "duration": 1}]}
        observation = {"results": [{"content": "make: *** No targets specified.  Stop."}]}
        metrics = {"prompt_tokens": 100, "completion_tokens": 20, "cost_usd": 0.25}
        steps.append({"source": "agent", "message": json.dumps(message), "observation": observation})
        steps[-1]["metrics"] = metrics
    steps = [step | {"step_id": number} for number, step in enumerate(steps, 1)]
    agent = {"name": "terminus-2", "version": "2", "model_name": GPT}
    return [Trajectory(session_id="s1", agent=agent, steps=steps).to_json_dict()]


if __name__ == "__main__":
    for name in sys.argv[2:]:
        lines = (json.dumps(value, separators=(",", ":")) + "\n" for value in globals()[name]())
        Path(sys.argv[1], f"{name.replace('_', '-')}.jsonl").write_text("".join(lines))
