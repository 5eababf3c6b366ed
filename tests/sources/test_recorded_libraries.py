"""Files that the real libraries wrote. recording/libraries.py has the one story that they all tell."""

import json

import pytest

from runvitals.digests import Digester
from runvitals.events import ModelCall, RunStopped, UserInput
from tests.support.transcripts import RECORDED, Imported

WITH_USAGE = {
    "openai-chat-log": "gpt-4.1",
    "openai-responses-log": "gpt-4.1",
    "anthropic-log": "claude-sonnet-4-5",
    "bedrock-log": "anthropic.claude-sonnet-4-5-20250929-v1:0",
    "gemini-log": "gemini-2.5-flash",
    "langchain-dumpd": "gpt-4.1",
    "langchain-messages-to-dict": "gpt-4.1",
    "langchain-model-dump": "gpt-4.1",
    "pydantic-ai": "gpt-4.1",
}
STORIES = [*WITH_USAGE, "gemini-history", "ai-sdk-ui", "ai-sdk-model"]


def recorded(name):
    return Imported(RECORDED / f"{name}.jsonl")


@pytest.mark.parametrize("name", STORIES)
def test_each_call_is_read_once_with_the_digests_that_a_client_would_send(name):
    imported, digester = recorded(name), Digester()
    found, failed, *repeated = imported.actions
    assert (imported.problems, imported.run_ids) == ([], [name])
    assert imported.alarms() == ["stuck_loop", "undelivered"]
    paid = digester.step("search", {"q": "refunds"}, "Refunds are paid within five working days.")
    assert (found.signature, found.result, found.error_class) == paid[:3]
    assert (failed.tool, failed.batch, bool(failed.error_class)) == ("open_page", found.batch, True)
    nothing = digester.step("search", {"q": "returns"}, "No results.")
    assert [(action.signature, action.result) for action in repeated] == [nothing[:2]] * 5
    assert [said.signature for said in imported.of_type(UserInput)] == [
        digester.user_input("Find the refund policy.")
    ]
    assert [call.reply for call in imported.of_type(ModelCall)] == [None] * 6 + [digester.reply("I give up.")]


@pytest.mark.parametrize(("name", "model"), WITH_USAGE.items())
def test_every_answer_is_counted_once_and_priced(name, model):
    imported = recorded(name)
    calls = imported.of_type(ModelCall)
    counts = [(call.model, call.input_tokens, call.cached_tokens, call.output_tokens) for call in calls]
    assert counts == [(model, 100, 60, 20)] * 7
    assert all(0.00001 < call.cost_usd < 0.001 for call in calls)
    assert not any(action.tokens for action in imported.actions)
    assert [stop.cause for stop in imported.of_type(RunStopped)] == ["natural"]


@pytest.mark.parametrize("name", ["openai-chat-log", "anthropic-log", "bedrock-log", "gemini-log"])
def test_a_log_of_requests_alone_is_one_run_too(read, name):
    lines = (RECORDED / f"{name}.jsonl").read_text().splitlines()
    imported = read([json.loads(line)["request"] for line in lines])
    assert (imported.run_ids, len(imported.actions), imported.alarms()) == (["in"], 7, ["stuck_loop"])


def test_the_built_in_tools_of_the_responses_api():
    imported = recorded("openai-built-in-tools")
    assert {action.tool: bool(action.error_class) for action in imported.actions} == {
        **dict.fromkeys(("web_search", "file_search", "code_interpreter", "image_generation"), False),
        **{"ticket": True, "shell": True, "apply_patch": True, "computer": False},
    }
    assert all(
        action.result for action in imported.actions if action.tool not in ("ticket", "image_generation")
    )
    assert (imported.problems, len(imported.of_type(ModelCall))) == ([], 1)


def test_atif_steps_with_only_an_observation_loop_on_their_commands_whatever_the_reasoning():
    imported = recorded("atif-observations")
    assert len({action.signature for action in imported.actions}) == 1
    assert (len(imported.actions), imported.alarms()) == (6, ["stuck_loop"])
    assert [(call.model, call.cost_usd) for call in imported.of_type(ModelCall)] == [("gpt-4.1", 0.25)] * 6
