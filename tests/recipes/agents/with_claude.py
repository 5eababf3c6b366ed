import asyncio

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool
from tools import TASK, TOOLS


def as_tool(function):
    async def run(arguments):
        return {"content": [{"type": "text", "text": function(**arguments)}]}

    parameters = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
    return tool(function.__name__, function.__doc__, parameters)(run)


async def main():
    shop = create_sdk_mcp_server("shop", tools=[as_tool(each) for each in TOOLS])
    options = ClaudeAgentOptions(tools=[], mcp_servers={"shop": shop}, allowed_tools=["mcp__shop"])
    async for _ in query(prompt=TASK, options=options):
        pass


asyncio.run(main())
