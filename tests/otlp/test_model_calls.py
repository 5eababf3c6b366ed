"""Model spans as `model_call`: each token once, the reply, and why an answer was no proper one."""

import json

import pytest

from runvitals.events import ModelCall, RunStopped
from runvitals.messages.usage import Usage, cost_of
from runvitals.streams.importing.otlp.json_export import read_export
from runvitals.streams.importing.otlp.traces import unread_calls
from tests.support.spans import agent, as_they_end, at_once, by_two_servers, chat, export, of_type, span, tool

ROOT = agent(0, 100)


@pytest.fixture(params=[at_once, as_they_end, by_two_servers])
def convert(request):
    return request.param


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens - 10, "gen_ai.usage.output_tokens": 10}


def says(text, kind="text"):
    return {"gen_ai.output.messages": json.dumps([{"parts": [{"type": kind, "content": text}]}])}


def spent(events):
    return sum(getattr(event, "tokens", None) or 0 for event in events)


def test_the_last_reply_counts_and_the_agents_own_total_does_not(convert):
    root = agent(0, 9, None, usage(5100))
    assert (
        spent(convert(root, chat(1, 2, root, usage(100)), tool(3, root), chat(4, 5, root, usage(5000))))
        == 5100
    )


@pytest.mark.parametrize(("outer", "inner"), [(usage(100), usage(100)), (usage(100), {}), ({}, usage(100))])
def test_a_call_with_one_span_inside_another_counts_once(convert, outer, inner):
    framework = chat(1, 4, ROOT, outer | says("Hello."))
    events = convert(ROOT, framework, chat(2, 3, framework, inner | says("Hello.")))
    assert (spent(events), sum(bool(call.reply) for call in of_type(events, ModelCall))) == (100, 1)


@pytest.mark.parametrize("convert", [at_once, as_they_end])
def test_so_does_one_with_a_plain_span_between_the_two(convert):
    framework = chat(1, 6, ROOT, usage(100))
    retrying = span(2, 5, framework)
    assert spent(convert(ROOT, framework, retrying, chat(3, 4, retrying, usage(100)))) == 100


def test_equal_calls_side_by_side_both_count(convert):
    assert spent(convert(ROOT, chat(1, 4, ROOT, usage(100)), chat(2, 3, ROOT, usage(100)))) == 200


def test_a_call_is_priced_unless_its_span_has_a_price():
    known = usage(1010) | {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.cache_read.input_tokens": 400}
    stated = chat(3, 4, ROOT, known)
    stated["attributes"].append({"key": "operation.cost", "value": {"doubleValue": 7.5}})
    looked_up, own = of_type(at_once(ROOT, chat(1, 2, ROOT, known), stated), ModelCall)
    assert looked_up.cost_usd == cost_of(Usage(1000, 400, output=10), "gpt-4o") > 0
    assert (own.model, own.cached_tokens, own.cost_usd) == ("gpt-4o", 400, 7.5)


def test_a_failed_call_has_the_name_that_its_successes_have():
    asked = {"gen_ai.request.model": "gpt-4o"}
    failed = chat(1, 2, ROOT, asked | {"error.type": "openai.RateLimitError"}, error="PLANTED")
    served = chat(3, 4, ROOT, asked | {"gen_ai.response.model": "gpt-4o-2024-08-06"})
    calls = of_type(at_once(ROOT, failed, served), ModelCall)
    assert [(call.model, call.error_class) for call in calls] == [
        ("gpt-4o", "RateLimitError"),
        ("gpt-4o", None),
    ]


def test_either_convention_gives_one_digest_of_a_reply_and_none_of_a_tool_call():
    flat = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "PLANTED"}
    asks = flat | {"llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "search"}
    spans = chat(1, 2, ROOT, says("PLANTED")), span(3, 4, ROOT, flat), span(5, 6, ROOT, asks)
    events = at_once(ROOT, *spans)
    first, second, third = (call.reply for call in of_type(events, ModelCall))
    assert (first == second, bool(first), third, "PLANTED" in str(events)) == (True, True, None, False)


@pytest.mark.parametrize(("question", "replies"), [("Is document {} relevant?", 1), ("Go on.", 6)])
def test_one_answer_to_different_questions_is_no_repeat(question, replies):
    asked = ([{"role": "user", "parts": [{"content": question.format(n)}]}] for n in "abcdef")
    calls = (
        chat(t, t + 1, ROOT, says("yes") | {"gen_ai.input.messages": each}) for t, each in enumerate(asked)
    )
    assert sum(bool(call.reply) for call in of_type(at_once(ROOT, *calls), ModelCall)) == replies


@pytest.mark.parametrize(("grows", "replies"), [(False, 1), (True, 6)], ids=["examples", "a conversation"])
def test_earlier_replies_make_a_conversation_only_if_they_grow_in_number(grows, replies):
    def asked(number):
        roles = ["user", "assistant"] * (1 + number * grows) + ["user"]
        flat = {f"llm.input_messages.{place}.message.role": role for place, role in enumerate(roles)}
        return flat | {f"llm.input_messages.{len(roles) - 1}.message.content": f"Document {number}"}

    calls = (chat(number, number + 1, ROOT, says("yes") | asked(number)) for number in range(6))
    assert sum(bool(call.reply) for call in of_type(at_once(ROOT, *calls), ModelCall)) == replies


def langchain(**fields):
    return {"output.value": json.dumps({"generations": [[{"message": {"kwargs": fields}}]]})}


@pytest.mark.parametrize(
    ("attributes", "cause", "detail"),
    [
        ({"gen_ai.response.finish_reasons": ["stop"]}, "natural", None),
        ({"gen_ai.response.finish_reasons": ["refusal"]}, "aborted", "refusal"),
        (says("I cannot.", "refusal"), "aborted", "refusal"),
        ({"gen_ai.response.finish_reasons": ["content_filter"]}, "stop_condition", "content_filter"),
        (
            {"llm.finish_reason": "model_context_window_exceeded"},
            "token_cap",
            "model_context_window_exceeded",
        ),
        (langchain(response_metadata={"done_reason": "length"}), "token_cap", "length"),
        (langchain(additional_kwargs={"refusal": "I cannot."}), "aborted", "refusal"),
        (langchain(invalid_tool_calls=[{"name": "search"}]), "model_error", "invalid_tool_calls"),
    ],
)
def test_the_last_answer_gives_the_cause(convert, attributes, cause, detail):
    (stop,) = of_type(convert(ROOT, tool(1, ROOT), chat(2, 3, ROOT, attributes)), RunStopped)
    assert (stop.cause, stop.detail) == (cause, detail)


def test_calls_that_only_model_spans_show_are_counted_as_unread():
    asks = [chat(t, t + 1, ROOT, says("", "tool_call")) for t in range(3)]
    assert unread_calls(read_export(export(*asks)).spans) == 3
    assert unread_calls(read_export(export(*asks, tool(5, ROOT))).spans) == 0


def test_openinference_names_the_model_that_was_asked_for_in_its_parameters():
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o-2024-08-06",
        "llm.invocation_parameters": '{"model": "gpt-4o"}',
    }
    assert [call.model for call in of_type(at_once(ROOT, span(1, 2, ROOT, attributes)), ModelCall)] == [
        "gpt-4o"
    ]


FOR_AN_HOUR = {
    "input_tokens": 0,
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
}


@pytest.mark.parametrize(
    ("model", "attributes", "cost_usd"),
    [
        ("gpt-5", {}, 0.125),
        ("gpt-5", {"openai.response.service_tier": "priority"}, 0.25),
        ("gpt-5", {"openai.request.service_tier": "flex", "openai.response.service_tier": "default"}, 0.125),
        ("gpt-5", {"llm.invocation_parameters": '{"service_tier": "flex"}'}, 0.0625),
        ("claude-sonnet-4-5", {"output.value": json.dumps({"usage": FOR_AN_HOUR})}, 0.6),
        ("claude-sonnet-4-5", {"gen_ai.usage.details.ephemeral_1h_input_tokens": 100_000}, 0.6),
        ("deepseek-r1", {"gen_ai.provider.name": "ollama"}, 0),
    ],
)
def test_a_price_follows_the_cache_the_tier_and_the_host(model, attributes, cost_usd):
    attributes |= {"gen_ai.request.model": model, "gen_ai.usage.input_tokens": 100_000}
    [call] = of_type(at_once(chat(1, 2, ROOT, attributes), ROOT), ModelCall)
    assert call.cost_usd == pytest.approx(cost_usd)


def test_a_span_that_only_adds_a_reply_to_a_counted_call_is_not_unpriced():
    outer = chat(1, 4, ROOT, says("So."))
    counted, reply = of_type(at_once(chat(2, 3, outer, usage(100)), outer, ROOT), ModelCall)
    assert (counted.tokens, reply.tokens, reply.cost_usd) == (100, 0, 0)
