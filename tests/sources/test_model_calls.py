import pytest

from runvitals.events import ModelCall, RunStarted, UserInput
from runvitals.streams.analysis.replay.engine import Replay
from tests.support.transcripts import LOOP, anthropic, atif, claude_code, openai

STEP = [("Read", {"file_path": "a.py"}, "print('a b')")]


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **fields):
    return {"role": "assistant", "content": text} | fields


def test_a_tasks_last_reply_is_charged_to_that_task(read):
    first = [*anthropic(STEP), assistant("Done.", usage={"output_tokens": 5000})]
    first[1]["usage"] = {"input_tokens": 100}
    spent = []
    for event in read(claude_code(first) + claude_code(anthropic(STEP), start=600)).events:
        if isinstance(event, RunStarted):
            spent.append(0)
        elif isinstance(event, ModelCall):
            spent[-1] += (event.input_tokens or 0) + (event.output_tokens or 0)
    assert spent == [5100, 0]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"total_tokens": 7}, (7, None, None)),
        ({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 17}, (10, None, 7)),
        (
            {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300},
            (321, 300, 0),
        ),
        ({"prompt_tokens": 30, "total_tokens": 30, "cache_read_input_tokens": 20}, (30, 20, 0)),
        ({"inputTokens": 30, "outputTokens": 2.0, "inputTokenDetails": {"cacheReadTokens": 9}}, (30, 9, 2)),
        ({"input_tokens": "10", "output_tokens": "2"}, (10, None, 2)),
    ],
)
def test_usage_in_any_spelling(read, usage, counts):
    [call] = read([assistant("So.", usage=usage)]).of_type(ModelCall)
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == counts


def test_a_count_that_is_no_number_is_named(read):
    [problem] = read([{"messages": [assistant("So.", usage={"input_tokens": "many"})]}]).problems
    assert problem == "in.json:1: messages[0].usage.input_tokens: expected a count or an amount"


def test_a_price_needs_a_known_model_and_split_counts_and_yields_to_a_stated_one(read):
    split = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    usages = [
        ("gpt-4.1", split),
        ("gpt-4.1", split | {"cost": 3}),
        ("ours", split),
        ("gpt-4.1", {"total_tokens": 9}),
    ]
    calls = read([assistant("So.", model=model, usage=usage) for model, usage in usages]).of_type(ModelCall)
    assert [call.cost_usd for call in calls] == [2, 3, None, None]


def test_a_model_that_only_repeats_itself_is_stuck(read):
    assert read([user("Ship it."), *[assistant("Shipping now.")] * 8]).alarms()[0] == "stuck_loop"


def test_the_same_answer_to_different_questions_or_in_a_batchs_output_is_not(read):
    assert read([one for n in range(8) for one in (user(f"Is {n} small?"), assistant("Yes."))]).alarms() == []
    imported = read([{"response": {"body": {"choices": [{"message": assistant("Yes.")}]}}}] * 8)
    assert (len(imported.run_ids), imported.alarms()) == (8, [])


def test_a_harness_that_prompts_between_the_laps_hides_no_loop(read):
    lap = [*openai(LOOP[:1])[2:], assistant("Nothing yet."), user("Keep at it.")]
    assert "stuck_loop" in read([user("Find it."), *lap * 10]).alarms()


def test_a_person_who_says_continue_while_work_goes_on_makes_no_loop(read):
    steps = [("read", {"page": page}, f"what page {page} has to say") for page in range(10)]
    laps = [[*openai([step])[2:], assistant("More?"), user("continue")] for step in steps]
    assert read([message for lap in laps for message in lap]).alarms() == []


@pytest.mark.parametrize("gap", [2, 100])
def test_a_stop_hook_that_never_lets_go_is_a_loop_however_slow_it_is(read, gap):
    lines = claude_code([*anthropic(STEP), assistant("I cannot.")])
    for lap in range(1, 10):
        lines += claude_code([user("Stop hook feedback: go on")], start=3 + lap * gap, isMeta=True)
        lines += claude_code([assistant("I cannot.")], start=4 + lap * gap)
    assert set(read(lines).alarms()) - {"undelivered"} == {"stuck_loop"}


def test_a_guards_note_is_no_person_and_pictures_tell_prompts_apart(read):
    pictures = [user([{"type": "text", "text": "This?"}, {"type": "image", "source": name}]) for name in "ab"]
    note, first, second = read([user("[runvitals] You are repeating."), *pictures]).of_type(UserInput)
    assert (note.automatic, first.automatic) == (True, None)
    assert first.signature != second.signature


def test_a_bare_confirmation_is_acknowledged(read):
    imported = read([openai([("click", {"on": "next"}, '{"success": true}'), *STEP])])
    assert [action.acknowledged for action in imported.actions] == [True, None]


def test_a_chain_is_named_for_its_root_at_any_depth(read):
    child = atif(STEP) | {
        "trajectory_id": "b",
        "subagent_trajectories": [atif(STEP) | {"trajectory_id": "c"}],
    }
    starts = read([atif(STEP) | {"subagent_trajectories": [child]}]).of_type(RunStarted)
    assert [(start.parent_run_id, start.chain_id) for start in starts] == [
        (None, "s1"),
        ("s1", "s1"),
        ("s1/b", "s1"),
    ]


def test_a_loops_cost_reaches_its_alarm(read):
    messages = [one | {"usage": {"total_tokens": 50}} for one in openai(LOOP)]
    [alarm] = [change for change in Replay().run(read([messages]).items) if change.to == "stuck_loop"]
    assert alarm.evidence["tokens_since_evidence"] == 50 * (alarm.evidence["step"] - 1)


FOR_AN_HOUR = {
    "input_tokens": 0,
    "output_tokens": 0,
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 100_000},
}
SPLIT = {"prompt_tokens": 100_000, "completion_tokens": 0}


def completion(model, **fields):
    return [{"model": model, "usage": SPLIT, "choices": [{"message": assistant("So.")}]} | fields]


def codex(provider):
    count = {"type": "token_count", "info": {"last_token_usage": SPLIT}}
    lines = {
        "session_meta": {"model_provider": provider},
        "turn_context": {"model": "gpt-4.1"},
        "event_msg": count,
    }
    return [{"type": kind, "payload": payload} for kind, payload in lines.items()]


@pytest.mark.parametrize(
    ("values", "cost_usd"),
    [
        (claude_code([assistant("So.", model="claude-sonnet-4-5", usage=FOR_AN_HOUR)]), 0.6),
        (completion("gpt-5"), 0.125),
        (completion("gpt-5", service_tier="priority"), 0.25),
        (completion("gpt-5", service_tier="flex"), 0.0625),
        ([assistant("So.", model="gpt-5", usage=SPLIT, service_tier="flex")], 0.0625),
        (completion("deepseek-r1:8b"), 0),
        (completion("deepseek-r1", system_fingerprint="fp_ollama"), 0),
        (codex("openai"), 0.2),
        (codex("ollama"), 0),
    ],
)
def test_a_price_follows_the_cache_the_tier_and_the_host(read, values, cost_usd):
    [call] = read(values).of_type(ModelCall)
    assert call.cost_usd == pytest.approx(cost_usd)
