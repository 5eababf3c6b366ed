"""A tool's name that a model made up is content, and goes no further."""

import gzip
import json
from pathlib import Path

import pytest

from runvitals.events import ActionStarted
from runvitals.streams.importing.reading import follow_sources
from tests.support.transcripts import anthropic, atif, claude_code, json_lines, openai, otlp, responses

SEARCH = ("search", {"q": "refunds"}, "Two pages on refunds.")
BLOCKED = ("(unknown tool)", "ToolBlocked")
ANSWERS = [
    "<tool_use_error>Error: No such tool available: mail_hunter2</tool_use_error>",
    "unsupported call: mail_hunter2",
    'Tool "mail_hunter2" not found. Did you mean one of: "search"?',
    "Error: mail_hunter2 is not a valid tool, try one of [search].",
    "Unknown tool name: 'mail_hunter2'. Available tools: 'search'",
    "Model tried to call unavailable tool 'mail_hunter2'. Available tools: search.",
]
LISTS = {
    "Chat Completions": {"tools": [{"type": "function", "function": {"name": "search"}}]},
    "older Chat Completions": {"functions": [{"name": "search"}]},
    "Responses": {"tools": [{"type": "function", "name": "search"}, {"type": "web_search"}]},
    "Bedrock": {"toolConfig": {"tools": [{"toolSpec": {"name": "search"}}]}},
    "Gemini": {"config": {"tools": [{"functionDeclarations": [{"name": "search"}]}]}},
    "the AI SDK": {"tools": {"search": {}}},
    "a data set": {"tools": json.dumps([{"name": "search"}])},
}


def story(answer):
    return [SEARCH, ("mail_hunter2", {"to": "Ada"}, answer)]


def tools(imported):
    return [(action.tool, action.error_class) for action in imported.actions]


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize(
    "write", [openai, lambda steps: claude_code(anthropic(steps)), lambda steps: [otlp(steps)]]
)
def test_the_harness_says_so(read, write, answer):
    imported = read(write(story(answer)))
    assert tools(imported) == [("search", None), BLOCKED]
    assert "hunter2" not in repr(imported.items)


@pytest.mark.parametrize("answer", ANSWERS)
def test_so_it_does_of_a_name_too_long_for_an_event(read, answer):
    name = "mail_hunter2" * 40
    assert tools(read(openai([(name, {}, answer.replace("mail_hunter2", name))]))) == [BLOCKED]


@pytest.mark.parametrize("name", LISTS)
def test_the_chat_lists_its_tools(read, name):
    imported = read([LISTS[name] | {"messages": openai(story("Error: I cannot do that."))}])
    assert tools(imported) == [("search", None), BLOCKED]


def test_the_trajectory_lists_its_tools(read):
    trajectory = atif(story("Error: no."))
    trajectory["agent"]["tool_definitions"] = LISTS["Chat Completions"]["tools"]
    assert tools(read([trajectory])) == [("search", None), BLOCKED]


def test_an_unlisted_tool_that_answers_has_not_failed(read):
    imported = read([LISTS["Bedrock"] | {"messages": openai(story("It went out at noon."))}])
    assert tools(imported) == [("search", None), ("(unknown tool)", None)]


def test_a_loop_on_it_is_still_found_and_different_names_are_no_loop(read):
    def alarms(names):
        steps = [(name, {}, f"The {name} page says much.") for name in names]
        return read([LISTS["Responses"] | {"input": responses(steps)}]).alarms()

    assert (alarms(["mail"] * 6), alarms("abcdef")) == (["stuck_loop"], [])


def test_real_tools_keep_their_names(read):
    about_another = ("dispatch", {}, "Error: unknown tool: dispatch_v2")
    gone = ("search", {}, "Error: unknown tool: search")
    listed = LISTS["Responses"] | {"input": [*responses([gone]), {"type": "web_search_call", "id": "w"}]}
    open_ended = {"tools": [{"name": "search"}, {"type": "mcp"}], "messages": openai([("remote", {}, "ok")])}
    imported = read([{"messages": openai([about_another])}, listed, open_ended])
    assert [action.tool for action in imported.actions] == ["dispatch", "search", "web_search", "remote"]


def test_a_followed_call_is_named_at_its_start_only_if_the_tool_is_known_to_exist():
    lookup = ("mcp__crm__find", {"who": "Ada"}, "One customer.")
    steps = [("Bash", {"command": "ls"}, "a.py"), lookup, lookup, story(ANSWERS[0])[1]]
    Path("s.jsonl.gz").write_bytes(gzip.compress(json_lines(claude_code(anthropic(steps))).encode()))

    events = [item.event for item in follow_sources(["s.jsonl.gz"])]  # A packed file has an end.

    starts = [event.tool for event in events if isinstance(event, ActionStarted)]
    assert starts == ["Bash", "(unknown tool)", "mcp__crm__find", "(unknown tool)"]
    assert (events[-2].tool, events[-2].error_class) == BLOCKED
    assert "hunter2" not in repr(events)
