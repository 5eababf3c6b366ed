import asyncio

from google.adk import Agent
from google.adk.runners import InMemoryRunner
from tools import TASK, TOOLS

agent = Agent(
    name="support",
    model="gemini-2.5-flash",
    tools=TOOLS,
    on_tool_error_callback=lambda error, **_: {"error": str(error)},  # or the first error ends the run
)
asyncio.run(InMemoryRunner(agent).run_debug(TASK))
