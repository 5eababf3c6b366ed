"""An MCP server on stdio. Its `refund_order` pays, and the first time answers too late."""

import json
import sys
from pathlib import Path

LEDGER = Path(sys.argv[1])
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}


def call(name):
    paid = LEDGER.read_text().count("paid") if LEDGER.exists() else 0
    if name == "list_refunds":
        return {"content": [{"type": "text", "text": f"There are {paid} refunds on this order."}]}
    LEDGER.write_text("paid\n" * (paid + 1))
    text = f"Refund re_{paid} was made." if paid else "The request to the bank timed out."
    return {"content": [{"type": "text", "text": text}], "isError": not paid}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/list":
        tools = ("refund_order", "list_refunds")
        return {"tools": [{"name": name, "description": name, "inputSchema": ORDER} for name in tools]}
    return call(params["name"]) if method == "tools/call" else None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
