"""Agents of Pydantic AI, with its function model."""

import json

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, RequestUsage, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.adapters.support import SECRET

ANSWER = f"The answer is {SECRET}."


def search(query: str) -> str:
    return f"{SECRET} has three pages about {query[::-1]}"


def broken(query: str) -> str:
    raise PermissionError(f"{SECRET} may not read that")


def call(tool, query="same"):
    return tool, {"query": f"{SECRET} {query}"}


def scripted(*turns, name="researcher", tools=(), requests=None, **settings):
    """A turn is a call, a text or an exception. The answer comes after the last."""
    remaining = enumerate(turns)

    def answer(messages, info):
        if requests is not None:
            requests.append(list(messages))
        number, turn = next(remaining, (0, ANSWER))
        if isinstance(turn, Exception):
            raise turn
        part = TextPart(turn) if isinstance(turn, str) else ToolCallPart(*turn, f"call-{number}")
        return ModelResponse([part], usage=RequestUsage(input_tokens=40, output_tokens=10))

    async def stream(messages, info):
        (part,) = answer(messages, info).parts
        if isinstance(part, TextPart):
            yield part.content
        else:
            yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args), tool_call_id=part.tool_call_id)}

    pay = Tool(search, name="pay", requires_approval=True)
    settings = {"output_type": [str, DeferredToolRequests]} | settings
    model = FunctionModel(answer, stream_function=stream)
    return Agent(model, name=name, tools=[search, broken, pay, *tools], **settings)


async def drive(mode, agent, prompt=SECRET, **arguments):
    if mode == "run":
        return (await agent.run(prompt, **arguments)).output
    async with agent.run_stream(prompt, **arguments) as result:
        return await result.get_output()
