import pytest
from msgspec.structs import replace

from runvitals.digests import Digester
from runvitals.events import Action, ModelCall, RunStarted, RunStopped, UserInput
from tests.support.doc_examples import example
from tests.support.transcripts import LOOP, anthropic, openai, text_block


def calling(*ids):
    calls = [
        {"id": id, "function": {"name": "get", "arguments": f'{{"n": {n}}}'}} for n, id in enumerate(ids)
    ]
    return {"role": "assistant", "tool_calls": calls}


def answering(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def digests(n, result):
    return Digester().step("get", {"n": n}, result)[:2]


def pairs(imported):
    return [(action.signature, action.result) for action in imported.actions]


def test_a_transcript_is_a_run_with_no_clock_and_no_stop(read):
    imported = read([{"id": 7, "agent": "support", "task_class": "refund", "messages": openai(LOOP)}])
    assert [replace(event, id=None) for event in imported.events[:2]] == [
        RunStarted(
            run_id="7", ts=0, agent="support", task_class="refund", chain_id="7", expects_outcome=False
        ),
        UserInput(run_id="7", ts=0, signature=Digester().user_input("Go.")),
    ]
    assert [type(event) for event in imported.events[2:]] == [ModelCall, Action] * 5


def test_parallel_calls_share_a_batch_and_find_their_results_by_id(read):
    imported = read(
        [calling("a", "b"), answering("b", "the second"), answering("a", "the first"), calling("a")]
    )
    assert pairs(imported)[:2] == [digests(1, "the second"), digests(0, "the first")]
    assert [action.batch for action in imported.actions] == [1, 1, 2]


@pytest.mark.parametrize("id", [None, "", "call_0"])
def test_calls_that_ids_do_not_tell_apart_are_answered_in_order(read, id):
    imported = read([calling(id, id), answering(id, "the first"), answering(id, "the second")])
    assert pairs(imported) == [digests(0, "the first"), digests(1, "the second")]


def test_a_turn_split_over_messages_is_one_batch(read):
    imported = read([calling("a"), calling("b"), answering("a", "the first"), answering("b", "the second")])
    assert pairs(imported) == [digests(0, "the first"), digests(0, "the second")]
    assert len({action.batch for action in imported.actions}) == 1


def test_an_unanswered_call_has_no_result_and_a_stray_result_is_ignored(read):
    [action] = read([calling("a"), answering("other", "some text")]).actions
    assert (action.signature, action.result) == (digests(0, "")[0], None)


@pytest.mark.parametrize(
    "call",
    [
        {"function_call": {"name": "get", "arguments": '{"n": 0}'}},
        {"tool_calls": [{"function": {"name": "get", "arguments": {"n": 0}}}]},
        {"tool_calls": [{"name": "get", "args": {"n": 0}}]},
        {"tool_calls": [{"type": "custom", "custom": {"name": "get", "input": '{"n": 0}'}}]},
    ],
)
def test_other_spellings_of_a_call(read, call):
    imported = read([{"role": "Assistant"} | call, {"role": "function", "content": "the first"}])
    assert pairs(imported) == [digests(0, "the first")]


def test_a_person_who_asks_again_makes_no_loop(read):
    turns = [[{"role": "user", "content": f"Look {ask}."}, *openai(LOOP[:1])[2:]] for ask in "abcdef"]
    assert read([[message for turn in turns for message in turn]]).alarms() == []


def test_a_bad_message_is_named_and_costs_no_other(read):
    messages = openai(LOOP)
    del messages[2]["tool_calls"][0]["function"]["name"]
    messages += [{"role": "narrator"}, "text"]
    imported = read([{"messages": 5}, {"messages": messages}])
    assert imported.problems == [
        "in.json:1: messages: expected `array`, got `int`",
        "in.json:2: messages[2].tool_calls[0].function.name: missing",
        "in.json:2: messages[12].role: expected one of system, developer, user, assistant, tool, function",
        "in.json:2: messages[13]: expected `object`, got `str`",
    ]
    assert len(imported.actions) == 4


def test_nesting_that_only_just_parses_costs_one_transcript(read):
    block = '{"type": ' + "[" * 1010 + "]" * 1010 + "}"
    imported = read(
        f'{{"messages": [{{"role": "user", "content": [{block}]}}]}}\n{{"id": "b", "messages": []}}\n'
    )
    assert imported.run_ids[-1] == "b"


def test_the_example_in_the_docs(read):
    imported = read(example("docs/importing.md", "Chat transcripts", "json"))
    assert (imported.run_ids, imported.problems) == (["ticket-17"], [])
    assert [(action.tool, action.error_class[:6]) for action in imported.actions] == [
        ("find_order", "error:")
    ]


def test_long_ids_are_shortened_and_stay_distinct(read):
    run_ids = read([{"id": "x" * 300 + end, "messages": []} for end in "ab"]).run_ids
    assert [len(run_id) for run_id in run_ids] == [256, 256]


def test_half_an_emoji_and_nan_do_not_cost_a_transcript(read):
    imported = read([{"reward": float("nan"), "messages": openai([("get", {"n": 0}, "cut at \ud83d")])}])
    assert pairs(imported) == [digests(0, "cut at \ud83d")]


@pytest.mark.parametrize(
    ("flag", "result", "fails"), [(True, "all is well", True), (False, "Error: x", False)]
)
def test_anthropics_error_flag_outranks_the_text(read, flag, result, fails):
    [action] = read([anthropic([("get", {}, result)], is_error=flag)]).actions
    assert bool(action.error_class) == fails


@pytest.mark.parametrize(
    ("reason", "causes"), [("end_turn", ["natural"]), ("max_tokens", ["token_cap"]), ("tool_use", [])]
)
def test_anthropics_last_stop_reason_ends_the_run(read, reason, causes):
    last = {"role": "assistant", "content": [text_block("So.")], "stop_reason": reason}
    assert [stop.cause for stop in read([[*anthropic(LOOP), last]]).of_type(RunStopped)] == causes


def ui_message(*parts):
    return {"role": "assistant", "parts": list(parts)}


USED = {"toolCallId": "a", "toolName": "get"}


@pytest.mark.parametrize(
    "messages",
    [
        [
            ui_message(
                USED
                | {"type": "dynamic-tool", "state": "output-available", "input": {"n": 0}, "output": "x y"}
            )
        ],
        [
            {
                "role": "assistant",
                "toolInvocations": [USED | {"state": "result", "args": {"n": 0}, "result": "x y"}],
            }
        ],
        [
            ui_message({"type": "tool_call", "id": "a", "name": "get", "arguments": {"n": 0}}),
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "x y"}]},
        ],
        [{"history": [{"parts": [{"text": "Go."}]}, calling("a"), answering("a", "x y")]}],
        [
            {
                "values": {
                    "messages": [
                        {"type": "ai", "content": "", "additional_kwargs": calling("a")},
                        {"type": "tool", "content": "x y", "tool_call_id": "a"},
                    ]
                }
            }
        ],
        [{"model": "m", "input": [calling("a"), answering("a", "x y")]}],
    ],
)
def test_other_shapes_of_a_call_and_its_result(read, messages):
    imported = read(messages)
    assert (pairs(imported), imported.problems) == ([digests(0, "x y")], [])


def test_ui_parts_with_no_step_marks_are_calls_in_turn(read):
    part = {"type": "tool-get", "state": "output-available", "input": {"n": 0}, "output": "No results."}
    assert read([ui_message(*[part] * 6)]).alarms() == ["stuck_loop"]


def test_a_refused_approval_is_a_denial(read):
    [action] = read([ui_message({"type": "tool-pay", "state": "output-denied", "input": {}})]).actions
    assert (action.tool, action.error_class) == ("pay", "ToolDenied")


def test_geminis_results_find_their_calls_by_name(read):
    calls = [{"functionCall": {"name": name, "args": {}}} for name in ("a", "b")]
    results = [{"functionResponse": {"name": "b", "response": {"error": "no"}}}]
    actions = read([{"role": "model", "parts": calls}, {"role": "user", "parts": results}]).actions
    assert [(action.tool, bool(action.error_class)) for action in actions] == [("b", True), ("a", False)]


def test_loose_shell_items_loop_on_their_exit_code(read):
    output = [{"stdout": "", "stderr": "nein", "outcome": {"type": "exit", "exit_code": 2}}]
    lap = [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["make"]}},
        {"type": "shell_call_output", "call_id": "a", "output": output},
    ]
    imported = read(lap * 6)
    assert (all(action.error_class for action in imported.actions), imported.alarms()) == (
        True,
        ["stuck_loop"],
    )


def test_searches_that_the_provider_ran_loop_only_if_they_repeat(read):
    def searches(queries):
        return [{"type": "web_search_call", "status": "completed", "action": {"query": q}} for q in queries]

    assert read(searches(["refunds"] * 8)).alarms() == ["stuck_loop"]
    assert read(searches(f"refunds in {year}" for year in range(30))).alarms() == []


def test_a_fault_that_recurs_in_a_transcript_is_told_once(read):
    messages = [{"role": "user", "content": "Go."}, *[{"role": "narrator"}] * 9, {"role": 7}]
    recurring, single = read([{"messages": messages}]).problems
    assert "messages[1].role: expected one of" in recurring
    assert recurring.endswith("(here and 8 more)")
    assert "messages[10].role" in single


@pytest.mark.parametrize(
    ("answer", "alarms"),
    [
        ({"content": ""}, ["stuck_loop", "undelivered"]),
        ({"content": None}, ["stuck_loop", "undelivered"]),
        ({"audio": {"id": "a"}, "content": None}, []),
    ],
)
def test_a_model_can_loop_on_empty_answers(read, answer, alarms):
    lap = [{"role": "user", "content": "continue"}, {"role": "assistant"} | answer]
    assert read([{"messages": lap * 9}]).alarms() == alarms
