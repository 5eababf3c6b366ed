"""Stands between an MCP client and a server on stdio, and reports the tool calls that pass."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from runvitals.client.containment import contained
from runvitals.client.delivery.encoding import as_received
from runvitals.client.values import Recent, as_name
from runvitals.digests import UNKNOWN, Digester, access_of
from runvitals.digests.digester import BegunCall
from runvitals.events import Access, Action, ActionStarted, Event, RunStarted, RunStopped
from runvitals.refusals import UNKNOWN_TOOL
from runvitals.tables.engine import RunFold
from runvitals.tables.guarding import Permission, hold
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run

Message = dict[str, Any]

REMEMBERED = 10_000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-")
_NO_ANSWER = "CancelledError"


class OpenCall(NamedTuple):
    run_id: str
    id: str
    begun: BegunCall


class Session:
    """Holds go by the whole connection, since a client may give each attempt a trace of its own."""

    def __init__(self, agent: str, policy: Policy, holds: bool, send: Callable[[Event], None]) -> None:
        self._id, self._agent, self._send = f"mcp-{os.urandom(8).hex()}", agent, send
        self._fold, self._permission = RunFold(policy), Permission(hold=holds)
        self._run: Run | None = None
        self._digester, self._lock = Digester(), threading.Lock()
        self._access = Recent[str, Access | None](REMEMBERED)
        self._listings = Recent[object, None](REMEMBERED)
        self._open = Recent[object, OpenCall](REMEMBERED)
        self._runs = Recent[str, None](REMEMBERED)
        self._held_duplicates = Recent[str | None, None](REMEMBERED)

    @contained
    def from_client(self, line: bytes) -> bytes | None:
        """The answer to a call that is held, which the server must then not see."""
        parsed = _parse(line)
        with self._lock:
            for message in _messages(parsed):
                method, params = message.get("method"), message.get("params") or {}
                if method == "tools/list":
                    self._listings[message["id"]] = None
                elif method == "notifications/cancelled" and (
                    call := self._open.pop(params.get("requestId"), None)
                ):
                    self._finish(call, error=_NO_ANSWER)
                elif method == "tools/call" and (text := self._begin(message, may_hold=message is parsed)):
                    content = [{"type": "text", "text": text}]
                    result = {"content": content, "isError": True, "resultType": "complete"}
                    return (
                        json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode() + b"\n"
                    )
        return None

    @contained
    def from_server(self, line: bytes) -> None:
        with self._lock:
            for message in _messages(_parse(line)):
                request, result = message.get("id"), message.get("result") or {}
                if "method" in message:  # The server numbers its own requests apart.
                    continue
                if request in self._listings:
                    del self._listings[request]
                    for tool in result.get("tools", ()):
                        self._access[as_name(tool["name"])] = access_of(tool.get("annotations"))
                elif (call := self._open.pop(request, None)) is None:
                    continue
                elif "error" in message:
                    self._finish(call, message["error"].get("message"), error=True)
                elif result.get("resultType") == "input_required":  # It will be sent again, as the same call.
                    self._announce(call, timeout_s=0)
                else:
                    self._finish(call, result, error=result.get("isError") or None)

    @contained
    def end(self) -> None:
        with self._lock:
            for call in self._open.values():
                self._finish(call, error=_NO_ANSWER)
            if self._id in self._runs:
                self._send(RunStopped(run_id=self._id, ts=time.time(), cause="natural"))

    def _begin(self, request: Message, may_hold: bool) -> str | None:
        params, now = request["params"], time.time()
        tool = as_name(params["name"])
        begun = self._digester.begin(
            tool, params.get("arguments") or {}, at=now, access=self._access.get(tool)
        )
        if self._access and tool not in self._access:  # A model may have made the name up.
            begun = begun._replace(tool=UNKNOWN_TOOL)
        call = OpenCall(self._run_of(params), os.urandom(8).hex(), begun)
        goes_on = "inputResponses" in params or "requestState" in params
        if may_hold and not goes_on and (text := self._hold(call)):
            return text
        self._open[request["id"]] = call
        self._announce(call, timeout_s=None)
        return None

    def _hold(self, call: OpenCall) -> str | None:
        tool, signature = call.begun.tool, call.begun.signature
        decision = self._run and hold(self._run, self._permission, tool, signature, call.begun.access)
        if not decision:
            return None
        if decision.verdict == "duplicate_effect":
            # A person's yes cannot be seen from here, so asking again stands for it.
            if signature in self._held_duplicates:
                del self._held_duplicates[signature]
                return None
            self._held_duplicates[signature] = None
        self._report(replace(decision.event(time.time()), run_id=call.run_id))
        self._finish(call, error="ToolBlocked")
        return decision.text

    def _run_of(self, params: Message) -> str:
        traced = _TRACEPARENT.match(str((params.get("_meta") or {}).get("traceparent")))
        trace_id = traced[1] if traced else None
        run_id = trace_id or self._id
        if run_id not in self._runs:
            self._runs[run_id] = None
            fields: Message = {"agent": self._agent, "trace_id": trace_id, "expects_outcome": False}
            self._report(RunStarted(run_id=run_id, ts=time.time(), relayed=True, **fields))
        return run_id

    def _announce(self, call: OpenCall, timeout_s: float | None) -> None:
        begun = call.begun
        fields: Message = {"tool": begun.tool, "signature": begun.signature, "access": begun.access}
        self._report(ActionStarted(**_common(call), timeout_s=timeout_s, **fields))

    def _finish(self, call: OpenCall, result: object = UNKNOWN, *, error: str | bool | None) -> None:
        digests = self._digester.finish(call.begun, result, error=error)
        self._report(Action(**_common(call), tool=call.begun.tool, **digests._asdict()))

    def _report(self, event: Event) -> None:
        if self._permission.hold:
            self._run = self._fold.apply(
                self._run, replace(as_received(event), run_id=self._id), event.ts, []
            )
        self._send(event)


def _common(call: OpenCall) -> Message:
    return {"run_id": call.run_id, "ts": time.time(), "call_id": call.id, "relayed": True}


def _parse(line: bytes) -> object:
    """What is not JSON is for the other side to refuse."""
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _messages(parsed: object) -> list[Message]:
    return [each for each in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(each, dict)]


def relay(server: "subprocess.Popen[bytes]", session: Session, lines: Iterable[bytes], out: IO[bytes]) -> int:
    """Until the server closes its output. Returns its exit status, as a shell would give it."""
    assert server.stdin is not None and server.stdout is not None
    writing = threading.Lock()

    def answer(line: bytes) -> None:
        with writing, suppress(OSError):  # The client has gone, and the server will see the end of its input.
            out.write(line)
            out.flush()

    def pass_on(to_server: IO[bytes]) -> None:
        with suppress(OSError), to_server:
            for line in lines:
                if held := session.from_client(line):
                    answer(held)
                else:
                    to_server.write(line)
                    to_server.flush()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: server.send_signal(number))
    threading.Thread(target=pass_on, args=[server.stdin], daemon=True).start()
    for line in server.stdout:
        session.from_server(line)
        answer(line)
    session.end()
    status = server.wait()
    return 128 - status if status < 0 else status
