"""Calls that only a model's spans show, in one trace or in a trace for each request."""

import itertools
import json
import uuid

import pytest

from runvitals.digests import Digester
from runvitals.events import Action, ModelCall, RunStarted, RunStopped
from runvitals.streams.importing.otlp.blindness import advice_for
from runvitals.streams.importing.otlp.json_export import read_export
from runvitals.streams.importing.otlp.traces import TraceMemory
from tests.support.spans import (
    agent,
    alarms,
    as_they_end,
    at_once,
    by_end,
    by_two_servers,
    chat,
    export,
    in_turn,
    of_type,
    span,
    stop_verdict,
    tool,
)

SAME, ANSWER = ["refund policy"] * 6, "the same long answer, again"
FRESH = [f"query {n}" for n in range(6)]


@pytest.fixture(params=[at_once, as_they_end, by_two_servers])
def convert(request):
    return request.param


def unique(number):
    return f"call_{uuid.uuid4().hex}"


def exchanges(queries, call_id=unique, history=None, name="search"):
    """Each request's messages with the answer to them, in OpenAI's shape. The last answer is final."""
    history = [] if history is None else history
    history.append({"role": "user", "content": "Help."})
    for number, query in enumerate(queries):
        call = {"id": call_id(number), "function": {"name": name, "arguments": json.dumps({"q": query})}}
        yield list(history), (answer := {"role": "assistant", "tool_calls": [call]})
        result = ANSWER if query in SAME else f"a long and new answer to {query}"
        history += [answer, {"role": "tool", "tool_call_id": call["id"], "content": result}]
    yield list(history), (answer := {"role": "assistant", "content": "Done."})
    history.append(answer)


def as_genai(asked, answer):
    return {"gen_ai.input.messages": json.dumps(asked), "gen_ai.output.messages": json.dumps([answer])}


def as_prompts(asked, answer):
    """As gateways and older instrumentations flatten them."""
    flat = {}
    for prefix, messages in (("gen_ai.prompt", asked), ("gen_ai.completion", [answer])):
        for place, message in enumerate(messages):
            flat |= {
                f"{prefix}.{place}.{name}": message.get(name) for name in ("role", "content", "tool_call_id")
            }
            for call in message.get("tool_calls", ()):
                fields = call["function"] | {"id": call["id"]}
                flat |= {f"{prefix}.{place}.tool_calls.0.{name}": value for name, value in fields.items()}
    return flat


def requests(pairs, parent=None, start=0, write=as_genai, more=None):
    """With no parent, each has a trace of its own."""
    usage = {"gen_ai.usage.input_tokens": 100} | (more or {})
    own = (lambda: {}) if parent else lambda: {"traceId": uuid.uuid4().hex}
    return [
        chat(t, t + 0.5, parent, write(*pair) | usage, **own())
        for t, pair in zip(itertools.count(start, 2), pairs)
    ]


def run_ids(events):
    return {event.run_id for event in events}


@pytest.mark.parametrize("write", [as_genai, as_prompts])
@pytest.mark.parametrize("has_root", [True, False], ids=["one trace", "a trace each"])
@pytest.mark.parametrize(("queries", "expected"), [(SAME, {"stuck_loop"}), (FRESH, set())])
def test_the_calls_in_the_messages_are_one_runs_steps(convert, write, has_root, queries, expected):
    root = [span(0, 20)] * has_root
    events = convert(*root, *requests(exchanges(queries), *root, write=write))

    assert (len(run_ids(events)), len(of_type(events, RunStopped))) == (1, 1)
    assert set(alarms(events)) - {"undelivered"} == expected
    assert [action.signature for action in of_type(events, Action)] == [
        Digester().step("search", {"q": query}).signature for query in queries
    ]
    assert sum(call.input_tokens for call in of_type(events, ModelCall)) == 700


def test_a_gateways_own_spans_end_no_run():
    inner = requests(exchanges(SAME))
    outer = [span(2 * n, 2 * n + 0.6, kind=2, traceId=one["traceId"]) for n, one in enumerate(inner)]
    pairs = [[one | {"parentSpanId": root["spanId"]}, root] for one, root in zip(inner, outer, strict=True)]
    events = in_turn(*pairs)

    assert (len(run_ids(events)), len(of_type(events, RunStopped))) == (1, 1)
    assert alarms(events)[0] == "stuck_loop"


@pytest.mark.parametrize("is_late", [False, True], ids=["tool spans first", "model spans first"])
def test_a_call_that_has_a_span_too_counts_once(is_late):
    root = agent(0, 20)
    models = requests(exchanges(FRESH), root)
    tools = [tool(2 * n + 1, root, json.dumps({"q": query})) for n, query in enumerate(FRESH)]
    batches = [models[:4], tools, models[4:]] if is_late else [[one] for one in by_end([*models, *tools])]

    for servers in (1, 2):
        assert len(of_type(in_turn(*batches, [root], servers=servers), Action)) == 6


@pytest.mark.parametrize("call_id", [unique, "call_{}".format, lambda number: None])
def test_conversations_that_open_alike_stay_apart(call_id):
    spans = [one for start in range(5) for one in requests(exchanges(SAME[:2], call_id), start=start / 10)]
    events = as_they_end(*spans)

    assert (len(run_ids(events)), len(of_type(events, Action)), alarms(events)) == (5, 10, [])


def test_a_named_conversation_is_one_run_over_all_its_turns(convert):
    history, named = [], {"gen_ai.conversation.id": "ticket-7"}
    turns = [
        requests(exchanges([query], history=history), start=10 * n, more=named)
        for n, query in enumerate(FRESH)
    ]
    events = convert(*itertools.chain(*turns))

    assert (run_ids(events), len(of_type(events, RunStopped)), alarms(events)) == ({"ticket-7"}, 6, [])


def test_a_history_that_is_trimmed_stays_one_run():
    events = as_they_end(*requests((asked[-2:], answer) for asked, answer in exchanges(SAME)))

    assert (len(run_ids(events)), alarms(events)[0]) == (1, "stuck_loop")


def test_results_alone_are_enough_where_the_provider_keeps_the_history():
    events = as_they_end(*requests((asked[-1:], answer) for asked, answer in exchanges(SAME)))

    assert {(action.run_id, action.tool) for action in of_type(events, Action)} == {
        (events[0].run_id, "search")
    }
    assert alarms(events)[0] == "stuck_loop"


def test_a_request_that_is_retried_or_sent_again_tells_of_its_call_once(convert):
    first, second = exchanges(["order 7"], name="refund_order")
    failed = chat(
        2, 2.1, None, {"gen_ai.input.messages": json.dumps(second[0])}, error="429", traceId="cd" * 16
    )
    spans = [*requests([first]), failed, *requests([second], start=3)]

    for events in (convert(*spans), in_turn(spans, spans, servers=1)):
        assert (len(of_type(events, Action)), alarms(events), stop_verdict(events)) == (1, [], "finished")


def test_one_request_is_no_run_and_a_conversation_that_is_dropped_is_no_dead_agent(convert):
    spans = requests(exchanges(FRESH))

    assert convert(spans[0]) == convert(*requests(exchanges([]))) == []
    assert alarms(convert(*spans[:3])) == []


def test_calls_that_nothing_shows_count_as_steps_that_name_the_setting(convert):
    root, asks = agent(0, 20), {"gen_ai.response.finish_reasons": ["tool_calls"]}
    events = convert(root, *(chat(t, t + 0.5, root, asks) for t in range(4)), chat(5, 6, root))

    assert [action.signature for action in of_type(events, Action)][:3] == [None] * 3
    assert "SPAN_ONLY" in advice_for(of_type(events, RunStarted)[-1].labels)


@pytest.mark.parametrize(
    ("attributes", "setting"),
    [
        ({}, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ({"traceloop.span.kind": "tool"}, "TRACELOOP_TRACE_CONTENT"),
        ({"openinference.span.kind": "TOOL", "input.value": "__REDACTED__"}, "OPENINFERENCE_HIDE_INPUTS"),
        ({"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}, "ADK_CAPTURE"),
        ({"gen_ai.tool.call.arguments": '{"query": "cut by a length lim'}, "LENGTH_LIMIT"),
    ],
)
def test_a_run_with_no_content_names_the_setting_that_hides_it(attributes, setting):
    root = agent(0, 9, None, {"gen_ai.agent.name": "support"})
    first = chat(0, 1, root, {"gen_ai.agent.name": "support"})
    events = as_they_end(root, first, tool(2, root, None, None, attributes=attributes))

    assert setting in advice_for(of_type(events, RunStarted)[-1].labels)


def test_spans_that_make_no_run_are_counted_for_their_agent():
    asks = {"gen_ai.response.finish_reasons": ["tool_calls"]}
    memory = TraceMemory()
    for service, spans in {
        "hidden": [chat(t, t + 1, None, asks, traceId=uuid.uuid4().hex) for t in range(3)],
        "plain": [span(0, 1, traceId=uuid.uuid4().hex)],
        "judged": [span(0, 1, traceId=uuid.uuid4().hex), agent(0, 1)],
    }.items():
        memory.read(memory.place(read_export(export(*spans, resource={"service.name": service})).spans))
    hidden, plain = memory.ignored.report()

    assert (hidden["agent"], hidden["spans"], "SPAN_ONLY" in hidden["advice"]) == ("hidden", 3, True)
    assert (plain["agent"], plain["spans"], "recipes" in plain["advice"]) == ("plain", 1, True)


@pytest.mark.parametrize(
    "arrange", [lambda spans: spans[::-1], lambda spans: spans * 2], ids=["newest first", "twice"]
)
def test_an_export_in_any_order_or_with_repeats_gives_the_same(arrange):
    spans = requests(exchanges(SAME, call_id="call_{}".format))

    assert in_turn(arrange(spans)) == in_turn(spans)


@pytest.mark.parametrize("is_asked", [True, False])
def test_a_person_who_asks_for_the_same_again_within_one_trace_is_heard(is_asked):
    root, history = span(0, 20), []
    turns = [["A-17"]] * 2 if is_asked else [["A-17"] * 2]
    pairs = [pair for queries in turns for pair in exchanges(queries, history=history, name="send_mail")]

    assert alarms(at_once(root, *requests(pairs, root))) == ([] if is_asked else ["duplicate_effect"])
