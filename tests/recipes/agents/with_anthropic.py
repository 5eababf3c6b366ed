from anthropic import Anthropic
from tools import TASK, TOOLS, call

client, messages = Anthropic(), [{"role": "user", "content": TASK}]
offered = [{"name": tool.__name__, "input_schema": {"type": "object"}} for tool in TOOLS]
while True:
    answer = client.messages.create(
        model="claude-sonnet-4-5", max_tokens=500, messages=messages, tools=offered
    )
    if answer.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": call(block.name, block.input)}
        for block in answer.content
    ]
    messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]
