"""An MCP server whose one tool answers with `isError`, in words that do not look like an error."""

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent

server = MCPServer("ledger")


@server.tool()
def post(query: str) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(type="text", text="Come back on Monday.")], is_error="same" in query
    )


if __name__ == "__main__":
    server.run()
