import json

from openai import OpenAI
from tools import TASK, TOOLS, call

client, messages = OpenAI(), [{"role": "user", "content": TASK}]
offered = [{"type": "function", "function": {"name": tool.__name__}} for tool in TOOLS]
while True:
    answer = (
        client.chat.completions.create(model="gpt-4o", messages=messages, tools=offered).choices[0].message
    )
    if not answer.tool_calls:
        break
    messages.append(answer)
    for asked in answer.tool_calls:
        result = call(asked.function.name, json.loads(asked.function.arguments))
        messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})
