"""When a trace's run starts and stops, whether its spans come all at once or one by one."""

import pytest

from runvitals.events import Action, RunStarted, RunStopped
from tests.support.spans import (
    agent,
    alarms,
    as_they_end,
    at_once,
    by_two_servers,
    chat,
    judged,
    of_type,
    span,
    stop_verdict,
    tool,
)

NEVER_EXPORTED = span(0, 1)


@pytest.fixture(params=[at_once, as_they_end, by_two_servers])
def convert(request):
    return request.param


def turns(parent, start, count, **fields):
    """A model call, and then a tool call that brings something new."""
    times = range(start, start + 2 * count, 2)
    calls = [
        tool(t + 1, parent, f"query {t}", f"a long and new answer to query {t}", **fields) for t in times
    ]
    return [*(chat(t, t + 0.5, parent) for t in times), *calls]


def test_a_trace_with_no_agent_in_it_is_no_run(convert):
    request = span(0, 5, error="boom")
    assert convert(request, span(1, 2, request)) == []


@pytest.mark.parametrize("convert", [at_once, as_they_end])
def test_model_calls_that_nothing_is_seen_to_enclose_are_no_run(convert):
    assert convert(chat(0, 1, NEVER_EXPORTED), chat(2, 3)) == []


@pytest.mark.parametrize("caller_exports", [True, False])
def test_an_agent_inside_a_request_stops_once_even_if_the_request_is_never_seen(convert, caller_exports):
    request = span(0, 30)
    inner = agent(1, 20, request)
    events = convert(inner, *turns(inner, 2, 3), *[request] * caller_exports)
    assert [stop.cause for stop in of_type(events, RunStopped)] == ["natural"]
    assert alarms(events) == []


def test_a_model_call_beside_the_agent_does_not_keep_the_run_open(convert):
    inner = agent(2, 20, NEVER_EXPORTED)
    events = convert(chat(0, 1, NEVER_EXPORTED), inner, *turns(inner, 3, 2))
    assert (alarms(events), stop_verdict(events)) == ([], "finished")


def test_a_sub_agents_failure_that_its_parent_survives_is_not_the_runs(convert):
    parent = agent(0, 30)
    call = tool(2, parent, "task", None, lasts=8, name="delegate", error="gave up")
    child = agent(3, 9, call, error="gave up")
    events = convert(parent, chat(0, 1, parent), call, child, *turns(child, 4, 2), *turns(parent, 12, 2))
    assert (len(of_type(events, RunStopped)), alarms(events)) == (1, [])


def test_a_second_agent_in_the_trace_is_judged_and_stopped_too(convert):
    first, second = agent(0, 10, NEVER_EXPORTED), agent(11, 30, NEVER_EXPORTED)
    events = convert(first, *turns(first, 1, 2), second, *(tool(t, second) for t in range(12, 18)))
    assert (alarms(events), stop_verdict(events)) == (["stuck_loop"], "undelivered")


def test_a_cap_marked_only_on_the_inner_agent_stands(convert):
    workflow = agent(0, 20)
    inner = agent(1, 19, workflow, {"error.type": "_OTHER"}, error="Max turns exceeded: {'max_turns': 2}")
    events = convert(workflow, inner, *turns(inner, 2, 2))
    assert [stop.cause for stop in of_type(events, RunStopped)] == ["step_cap"]


def test_a_workflow_that_fails_after_its_agent_finished_has_failed(convert):
    workflow = agent(0, 20, error="boom")
    inner = agent(1, 10, workflow)
    assert stop_verdict(convert(workflow, inner, *turns(inner, 2, 2))) == "failed"


def test_chains_are_turns_until_one_holds_the_models_answer(convert):
    chain = {"openinference.span.kind": "CHAIN"}
    graph = span(0, 20, NEVER_EXPORTED, chain)
    steps = [span(t, t + 1.9, graph, chain) for t in range(1, 11, 2)]
    calls = [
        each
        for t, step in zip(range(1, 11, 2), steps, strict=True)
        for each in (chat(t, t + 1, step), tool(t + 1, step))
    ]
    events = convert(graph, *steps, *calls, chat(12, 13, graph))
    assert (len(of_type(events, RunStopped)), alarms(events)) == (1, ["stuck_loop"])


def test_a_tool_that_outlives_its_run_counts_but_does_not_reopen_it(convert):
    root = agent(0, 5)
    step = span(1, 9, root)
    events = convert(root, chat(0, 1, root), step, tool(2, step, lasts=6), tool(20, root, "other"))
    assert (len(of_type(events, Action)), len(of_type(events, RunStarted)), alarms(events)) == (2, 1, [])


def test_a_tool_server_whose_callers_do_not_export_is_not_taken_for_a_dead_agent(convert):
    assert alarms(convert(tool(0, NEVER_EXPORTED, flags=0x300))) == []


def test_an_agent_that_dies_is_noticed(convert):
    assert alarms(convert(*turns(NEVER_EXPORTED, 0, 2))) == ["stalled", "unreachable"]


def test_in_hindsight_a_long_call_or_a_long_think_is_no_silence(convert):
    root = agent(0, 4000)
    slow = tool(2001, root, "new", "another answer, and a long one", lasts=1990)
    assert alarms(convert(root, chat(0, 2000, root), tool(2000, root), slow)) == []


def test_a_child_that_javascripts_clock_puts_just_after_its_parent_comes_first():
    root = agent(0, 5.4995)
    assert alarms(at_once(root, *(tool(t, root) for t in range(2, 6)))) == ["stuck_loop"]


def test_a_parent_that_a_pause_in_javascript_cut_short_still_holds_its_calls():
    root = agent(0, 0.007)
    events = at_once(root, *(tool(ms / 1000, root, lasts=0.0001) for ms in range(33, 38)))
    assert (alarms(events), stop_verdict(events)) == (["stuck_loop"], "undelivered")


def test_spans_that_are_each_others_parents_do_no_harm():
    first = agent(0, 5)
    second = tool(1, first)
    first["parentSpanId"] = second["spanId"]
    assert len(of_type(at_once(first, second), Action)) == 1


@pytest.mark.parametrize(
    ("error_type", "message", "cause"),
    [
        ("langgraph.errors.GraphRecursionError", "", "step_cap"),
        ("UsageLimitExceeded", "Exceeded the total_tokens_limit of 9", "token_cap"),
        ("InputGuardrailTripwireTriggered", "", "stop_condition"),
        ("asyncio.CancelledError", "", "aborted"),
        (None, "TimeoutError: too slow", "timeout"),
        ("pydantic_ai.exceptions.OutputTokenLimitExceeded", "", "token_cap"),
        ("UnexpectedModelBehavior", "Model token limit (50) exceeded before any response", "token_cap"),
        ("langchain_openai.OpenAIContextOverflowError", "", "token_cap"),
        ("openai.BadRequestError", "Error code: 400 - {'code': 'context_length_exceeded'}", "token_cap"),
        ("pydantic_ai.exceptions.ContentFilterError", "", "stop_condition"),
        ("ModelRefusalError", "", "aborted"),
        ("openai.RateLimitError", "", "model_error"),
        ("langgraph.errors.GraphInterrupt", "", None),
    ],
)
def test_an_agents_error_gives_the_cause(error_type, message, cause):
    events = at_once(agent(0, 1, None, {"error.type": error_type}, error=message))
    assert events[-1].cause == cause


@pytest.mark.parametrize(("reason", "verdict"), [("tool-calls", "uncertain"), ("length", "bounded_stop")])
def test_a_clean_agent_whose_model_had_not_finished_is_not_called_finished(reason, verdict):
    assert stop_verdict(at_once(agent(0, 1, None, {"gen_ai.response.finish_reasons": [reason]}))) == verdict


def test_a_request_that_fails_for_its_own_reasons_is_not_blamed_on_the_model():
    request = span(0, 5, error="client went away")
    assert stop_verdict(at_once(request, chat(1, 2, request))) == "uncertain"


def test_the_run_takes_its_names_from_spans_and_the_resource():
    root = agent(0, 5, None, {"gen_ai.agent.name": "researcher"})
    resource = {"service.name": "desk", "runvitals.task_class": "brief", "runvitals.label.team": "search"}
    (started,) = of_type(at_once(root, tool(1, root), resource=resource), RunStarted)
    assert (started.agent, started.task_class, started.expects_outcome) == ("researcher", "brief", False)
    assert started.labels == {"service": "desk", "team": "search"}
    assert started.run_id == started.trace_id == started.chain_id == root["traceId"]


def test_a_name_that_only_the_last_span_has_is_sent_before_the_stop():
    root = agent(0, 5, None, {"gen_ai.agent.name": "researcher"})
    assert [each.agent for each in of_type(as_they_end(root, tool(1, root)), RunStarted)] == [
        None,
        "researcher",
    ]


def test_a_run_can_be_placed_in_a_chain_of_other_runs():
    placed = {"runvitals.chain_id": "job-1", "runvitals.parent_run_id": "boss", "runvitals.detached": "true"}
    (started,) = of_type(at_once(agent(0, 5, None, placed)), RunStarted)
    assert (started.chain_id, started.parent_run_id, started.detached) == ("job-1", "boss", True)


def test_a_loop_after_a_handoff_is_put_down_to_the_agent_at_work():
    workflow = agent(0, 30)
    triage = agent(1, 5, workflow, {"gen_ai.agent.name": "triage"})
    billing = agent(6, 29, workflow, {"gen_ai.agent.name": "billing"})
    events = at_once(
        workflow, triage, *turns(triage, 1, 1), billing, *(tool(t, billing) for t in range(7, 12))
    )
    assert [change.agent for change in judged(events) if change.to == "stuck_loop"] == ["billing"]
