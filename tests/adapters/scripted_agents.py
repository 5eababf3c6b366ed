"""Agents of the OpenAI Agents SDK, with its scripted model."""

from agents import Agent, Usage, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.adapters.support import SECRET

ANSWER = f"The answer is {SECRET}."


@function_tool
def search(query: str) -> str:
    return f"{SECRET} has three pages about {query[::-1]}"


@function_tool
def broken(query: str) -> str:
    raise PermissionError(f"{SECRET} may not read that")


@function_tool(needs_approval=True)
def pay(query: str) -> str:
    return f"Paid by {SECRET}, receipt for {query[::-1]}"


def call(tool, query="same"):
    return tool, {"query": f"{SECRET} {query}"}


def scripted(*turns, name="researcher", tools=(search, broken, pay), **settings):
    """A turn is a call, a list of parallel calls, or an exception. The answer comes after the last."""
    steps = []
    for number, turn in enumerate(turns):
        if isinstance(turn, tuple | list):
            calls = turn if isinstance(turn, list) else [turn]
            turn = [
                function_call(*each, call_id=f"{name}-{number}-{place}") if isinstance(each, tuple) else each
                for place, each in enumerate(calls)
            ]
        steps.append(turn)
    model = ScriptedModel([*steps, [assistant_message(ANSWER)]])
    model.set_default_usage(Usage(requests=1, total_tokens=50))
    return Agent(name=name, instructions=SECRET, model=model, tools=list(tools), **settings)


async def drive(runner, mode, agent, input=SECRET, **arguments):
    if mode == "run":
        return await runner.run(agent, input, **arguments)
    result = runner.run_streamed(agent, input, **arguments)
    async for _ in result.stream_events():
        pass
    return result
