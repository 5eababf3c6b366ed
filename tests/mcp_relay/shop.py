"""A real MCP server. Its first refund is paid, but answered too late."""

import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server, ledger = MCPServer("shop"), Path(sys.argv[1])


@server.tool(annotations=ToolAnnotations(read_only_hint=False, idempotent_hint=False))
async def give_back(order: int) -> str:
    is_first = not ledger.exists()
    with ledger.open("a") as file:
        print(order, file=file)
    if is_first:
        await anyio.sleep_forever()
    return f"Refunded order {order}."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def refunds() -> str:
    return ledger.read_text()


if __name__ == "__main__":
    server.run()
