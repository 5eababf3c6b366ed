"""The providers' own model classes, whose conversions a scripted model skips."""

import asyncio
from contextlib import suppress
from functools import partial

import agents
import httpx
import httpx2
import pydantic_ai
import pytest
from anthropic import Anthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from runvitals.adapters.langgraph import RunvitalsHandler
from runvitals.adapters.openai_agents import RunvitalsRunner
from runvitals.adapters.pydantic_ai import RunvitalsCapability
from runvitals.messages.usage import Usage, cost_of
from tests.adapters import scripted_agents, scripted_graphs
from tests.adapters.providers import (
    ANTHROPIC_OVERFLOW,
    BUSY,
    MOCK,
    OPENAI_OVERFLOW,
    Provider,
    anthropic,
    chat,
    chat_call,
    ollama,
    response,
)
from tests.adapters.support import SECRET, actions, model_calls, stops, tokens


def _langchain(monitor, model):
    agent = create_agent(model, [scripted_graphs.search])
    agent.invoke(scripted_graphs.QUESTION, {"callbacks": [RunvitalsHandler(monitor.client)]})


def langchain_chat(monitor, *bodies, **settings):
    http = httpx2.Client(transport=Provider(*bodies).transport)
    _langchain(monitor, ChatOpenAI(model="gpt-4o", http_client=http, **MOCK, **settings))


def langchain_responses(monitor, *bodies):
    langchain_chat(monitor, *bodies, use_responses_api=True)


def langchain_anthropic(monitor, *bodies):
    model = ChatAnthropic(model="claude-sonnet-4-5", max_tokens=100, **MOCK)
    vars(model)["_client"] = Anthropic(
        http_client=httpx2.Client(transport=Provider(*bodies).transport), **MOCK
    )
    _langchain(monitor, model)


def langchain_ollama(monitor, *bodies):
    transport = {"transport": Provider(*bodies, http=httpx).transport}
    _langchain(
        monitor, ChatOllama(model="deepseek-r1", base_url=MOCK["base_url"], sync_client_kwargs=transport)
    )


def langchain_gpt5(monitor, *bodies):
    http = httpx2.Client(transport=Provider(*bodies).transport)
    _langchain(monitor, ChatOpenAI(model="gpt-5", http_client=http, **MOCK))


def _openai(bodies):
    return AsyncOpenAI(http_client=httpx2.AsyncClient(transport=Provider(*bodies).transport), **MOCK)


def agents_responses(monitor, *bodies, kind=agents.OpenAIResponsesModel, mode="run"):
    settings = agents.ModelSettings(max_tokens=100 if "length" in str(bodies) else None)
    agent = agents.Agent(name="a", model=kind("gpt-4o", _openai(bodies)), model_settings=settings)
    asyncio.run(scripted_agents.drive(RunvitalsRunner(monitor.client), mode, agent))


def agents_streamed(monitor, *bodies):
    agents_responses(monitor, *bodies, mode="run_streamed")


def agents_chat(monitor, *bodies):
    agents_responses(monitor, *bodies, kind=agents.OpenAIChatCompletionsModel)


def pydantic_chat(monitor, *bodies, name="gpt-4o"):
    model = OpenAIChatModel(name, provider=OpenAIProvider(openai_client=_openai(bodies)))
    asyncio.run(pydantic_ai.Agent(model, capabilities=[RunvitalsCapability(monitor.client)]).run(SECRET))


@pytest.mark.parametrize(
    ("run", "body", "cause"),
    [
        (langchain_chat, chat("length"), "token_cap"),
        (langchain_chat, chat("content_filter"), "stop_condition"),
        (langchain_chat, chat(content=None, refusal=SECRET), "aborted"),
        (langchain_chat, OPENAI_OVERFLOW, "token_cap"),
        (langchain_chat, chat_call("search", "{" + SECRET), "model_error"),
        (langchain_responses, response("max_output_tokens"), "token_cap"),
        (langchain_responses, response("content_filter"), "stop_condition"),
        (langchain_responses, response(refusal=SECRET), "aborted"),
        (langchain_anthropic, anthropic("refusal"), "aborted"),
        (langchain_anthropic, anthropic("model_context_window_exceeded"), "token_cap"),
        (langchain_anthropic, ANTHROPIC_OVERFLOW, "token_cap"),
        (langchain_ollama, ollama(), "natural"),
        (langchain_ollama, ollama("length"), "token_cap"),
        (agents_responses, response("max_output_tokens"), "token_cap"),
        (agents_streamed, response("max_output_tokens"), "token_cap"),
        (agents_responses, response("content_filter"), "stop_condition"),
        (agents_responses, response(refusal=SECRET), "aborted"),
        (agents_responses, OPENAI_OVERFLOW, "token_cap"),
        (agents_chat, chat("length", content=None), "token_cap"),
        (agents_chat, chat("length"), "token_cap"),
        (agents_chat, chat("content_filter", content=None), "stop_condition"),
        (pydantic_chat, chat("length"), "token_cap"),
        (pydantic_chat, chat("length", content=None), "token_cap"),
        (pydantic_chat, chat("content_filter", content=None), "stop_condition"),
        (pydantic_chat, OPENAI_OVERFLOW, "token_cap"),
    ],
)
def test_the_true_cause_is_given_and_the_answers_tokens_count(monitor, run, body, cause):
    with suppress(Exception):
        run(monitor, body)

    assert [stated for stated, _ in stops(monitor)] == [cause]
    assert (len(model_calls(monitor)), tokens(monitor)) == (1, 0 if "error" in body else 1100)


@pytest.mark.parametrize(
    ("run", "body", "model", "written"),
    [
        (langchain_chat, chat(), "gpt-4o", 0),
        (langchain_responses, response(), "gpt-4o", 0),
        (langchain_anthropic, anthropic(), "claude-sonnet-4-5", 100),
        (agents_responses, response(), "gpt-4o", 0),
        (agents_streamed, response(), "gpt-4o", 0),
        (agents_chat, chat(), "gpt-4o", 0),
        (pydantic_chat, chat(), "gpt-4o", 0),
    ],
)
def test_an_answer_is_priced_and_a_failure_has_the_same_models_name(monitor, run, body, model, written):
    run(monitor, body)
    with pytest.raises(Exception, match="Slow down"):
        run(monitor, BUSY)

    answered, failed = model_calls(monitor)
    usage = {"input_tokens": 1000, "cached_tokens": 400, "output_tokens": 100}
    assert {name: getattr(answered, name) for name in usage} == usage
    assert answered.cost_usd == cost_of(Usage(1000, 400, written, 100), model) > 0
    assert (answered.model, bool(answered.reply), answered.error_class) == (model, True, None)
    assert (failed.model, "RateLimit" in failed.error_class) == (model, True)
    assert [cause for cause, _ in stops(monitor)] == ["natural", "model_error"]


@pytest.mark.parametrize("run", [langchain_chat, pydantic_chat])
def test_a_tools_name_that_the_model_made_up_stays_off_the_wire(monitor, run):
    run(monitor, chat_call(SECRET, "{}"), chat())

    assert [(action.tool, action.error_class) for action in actions(monitor)] == [
        ("(unknown tool)", "ToolBlocked")
    ]


def agents_gpt5(monitor, *bodies):
    settings = agents.ModelSettings(extra_args={"service_tier": bodies[0]["service_tier"]})
    model = agents.OpenAIChatCompletionsModel("gpt-5", _openai(bodies))
    asyncio.run(
        RunvitalsRunner(monitor.client).run(agents.Agent("a", model=model, model_settings=settings), "Go.")
    )


@pytest.mark.parametrize("run", [langchain_gpt5, agents_gpt5, partial(pydantic_chat, name="gpt-5")])
def test_a_service_tier_is_priced(monitor, run):
    for tier in ("default", "priority", "flex"):
        run(monitor, chat() | {"service_tier": tier})

    standard, *others = (call.cost_usd for call in model_calls(monitor))
    assert others == pytest.approx([2 * standard, standard / 2])


def test_a_cache_write_for_an_hour_costs_more_and_a_local_model_nothing(monitor):
    for_an_hour = anthropic()
    for_an_hour["usage"]["cache_creation"] = {
        "ephemeral_5m_input_tokens": 0,
        "ephemeral_1h_input_tokens": 100,
    }
    langchain_anthropic(monitor, anthropic())
    langchain_anthropic(monitor, for_an_hour)
    langchain_ollama(monitor, ollama())

    brief, long, local = (call.cost_usd for call in model_calls(monitor))
    assert (long - brief, local) == (pytest.approx(100 * (6 - 3.75) / 1e6), 0)
