"""Reading nothing must never look like health."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from runvitals.streams.cli.main import main
from tests.support.transcripts import LOOP, RECORDED, Imported, json_lines, openai, otlp

ASK = {"role": "user", "content": "Go."}
USE = {"type": "tool_use", "id": "t", "name": "read", "input": {"path": "hunter2"}}


def replay(content, *options):
    Path("in.json").write_text(content if isinstance(content, str) else json_lines(content))
    return CliRunner().invoke(main, ["replay", "in.json", *options], catch_exceptions=False)


def chat(*messages):
    return [{"messages": [ASK, *messages * 30]}] * 3


def spans_with(attributes):
    export = otlp(LOOP)
    for span in export["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span["attributes"] = [
            {"key": key, "value": {"stringValue": text}} for key, text in attributes.items()
        ]
    return [export]


def unreadable(name):
    return (RECORDED / "unreadable" / name / "output.jsonl").read_text()


CALL_IN_A_SPAN = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "name": "search"}]}])
UNREAD = {
    "`codex exec --json`": unreadable("codex-exec"),
    "Gemini CLI's output": unreadable("gemini-stream-json"),
    "OpenHands events": [{"id": n, "source": "agent", "action": "run", "args": {}} for n in range(99)],
    "runvitals verdicts": [{"run_id": "r", "seq": n, "check": "loop", "to": "working"} for n in range(99)],
    "OTLP logs": [{"resourceLogs": []}],
    "not in a known format": [{"type": "thing", "number": n} for n in range(118)],
    "none of this file's 118": [{"type": "thing", "run_id": "r", "ts": n} for n in range(118)],
    "not JSON": "tool,result\n" + "search,none\n" * 2000,
    "messages: not in a known": [{"messages": [{"sender": "hunter2"}] * 30}],
    "ShareGPT": [{"messages": [{"from": "gpt", "value": "hunter2"}] * 30}],
    "blocks of type toolCall": chat({"role": "assistant", "content": [{"type": "toolCall", "name": "x"}]}),
    "blocks that hold toolRequest": chat({"role": "assistant", "content": [{"toolRequest": {"name": "x"}}]}),
    "messages with toolCalls": chat({"role": "assistant", "toolCalls": [{"name": "x"}]}),
    "the role tool-response": chat({"role": "tool-response", "content": "hunter2"}),
    "items of type function_call_result": chat({"type": "function_call_result", "output": "hunter2"}),
    "no calls that they answer": chat({"role": "tool", "content": "hunter2"}),
    "ReAct": chat({"role": "assistant", "content": "Action: search\nAction Input: hunter2"}),
    "in the messages' text": chat({"role": "assistant", "content": '<tool_call>{"name": "x"}</tool_call>'}),
    "only in model spans": spans_with(
        {"gen_ai.operation.name": "chat", "gen_ai.output.messages": CALL_IN_A_SPAN}
    ),
    "no GenAI or OpenInference": spans_with({"http.request.method": "GET"}),
    "they have no results": chat({"role": "assistant", "content": [USE]}, {"role": "user", "content": "So?"}),
    "as Cline writes them": chat(
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{"type": "text", "text": "[read for 'hunter2'] Result:\nA page."}]},
    ),
    "no content was read": [{"role": role, "body": "hunter2"} for role in ("user", "assistant") * 9],
    "no content": [{"role": role, "content": None} for role in ("user", "assistant") * 5],
    "Qwen Code session, not Claude Code's": [
        {
            "uuid": f"{kind}{n}",
            "sessionId": "s",
            "type": kind,
            "message": {"role": "user", "parts": [{"text": "So."}]},
        }
        for n in range(9)
        for kind in ("user", "tool_result")
    ],
    "Droid session": [
        {"type": "session_start", "id": "s"},
        *[{"type": "message", "id": "m", "message": ASK}] * 9,
    ],
    "pi session": [{"type": "session", "id": "s", "cwd": "/"}, *[{"type": "message", "message": ASK}] * 9],
    "Langfuse": [{"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "", "input": [ASK]}] * 9,
    "Langfuse traces": [{"data": [{"id": "t", "htmlPath": "/", "sessionId": "s"}], "meta": {}}],
    "this claude-code file": [{"type": "summary", "summary": "hunter2"}],
    "this codex file": [{"type": "session_meta", "payload": {"id": "s"}}],
}


@pytest.mark.parametrize("options", [(), ("--json",)])
@pytest.mark.parametrize("said", UNREAD)
def test_it_gets_one_short_message_and_a_failing_status(said, options):
    result = replay(UNREAD[said], *options)
    [message] = [line for line in result.stderr.splitlines() if line.startswith("in.json")]
    assert (result.exit_code, said in message, len(message) < 220) == (1, True, True), message
    assert "hunter2" not in result.output


def test_a_folder_of_such_files_gets_one_message_and_the_rest_is_read():
    for number in range(30):
        Path(f"{number}.json").write_text('{"resourceLogs": []}')
    Path("good.json").write_text(json.dumps(openai(LOOP)))
    imported = Imported(".")
    [problem] = imported.problems
    assert (problem.endswith("(here and 29 more)"), len(imported.actions)) == (True, 5)


def test_bad_lines_before_a_good_one_keep_their_own_places(read):
    imported = read(
        [*[{"type": "heartbeat", "run_id": "r"}] * 9, {"type": "heartbeat", "run_id": "r", "ts": 1}]
    )
    assert imported.problems == [f"in.json:{line}: ts: missing" for line in range(1, 10)]


def test_talk_of_calls_is_no_fault_where_calls_were_read(read):
    assert read([[*openai(LOOP), {"role": "assistant", "content": "<tool_call> is the tag."}]]).problems == []


def test_the_summary_counts_tool_calls():
    assert "of 1 run with 5 tool calls" in replay(openai(LOOP)).stdout
    only_talk = replay([ASK, {"role": "assistant", "content": "Hello."}])
    assert (only_talk.exit_code, "with 0 tool calls" in only_talk.stdout) == (0, True)


@pytest.mark.parametrize(("content", "status"), [("", 0), ([{"resourceLogs": []}], 1)])
def test_with_no_run_the_summary_claims_no_health(content, status):
    result = replay(content)
    assert (result.exit_code, result.stdout.strip()) == (status, "Nothing was judged: no run was read.")
