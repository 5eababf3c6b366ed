"""An MCP server with a tool whose `isError` does not look like an error, and one that pays and hangs."""

import asyncio
import sys

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

server = MCPServer("ledger")


@server.tool()
def post(query: str) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(type="text", text="Come back on Monday.")], is_error="same" in query
    )


@server.tool(annotations=ToolAnnotations(read_only_hint=False, idempotent_hint=False))
async def reimburse(order: str) -> str:
    with open(sys.argv[1], "a") as ledger:
        ledger.write("paid\n")
    return await asyncio.sleep(600, "Paid.")


if __name__ == "__main__":
    server.run()
