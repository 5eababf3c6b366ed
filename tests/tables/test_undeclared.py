"""Effects, and work left undone, in runs that declare neither."""

import pytest

from runvitals.tables.access import access_of
from runvitals.tables.checks.inferred import would_repeat
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy
from runvitals.tables.story import calls_in_flight
from tests.support.timeline import Timeline, fresh

CALLS = {
    "pay": {"tool": "refund", "signature": "refund 1"},
    "lost": {"tool": "refund", "signature": "refund 1", "error_class": "Timeout", "unanswered": True},
    "rejected": {"tool": "refund", "signature": "refund 1", "error_class": "RateLimit"},
    "held": {"tool": "refund", "signature": "refund 1", "error_class": "ToolBlocked"},
    "blind": {"tool": "refund", "error_class": "Timeout", "unanswered": True},
    "other": {"tool": "refund", "signature": "refund 2"},
    "read": {"tool": "get_order", "signature": "get"},
    "misread": {"tool": "get_order", "signature": "get", "error_class": "Timeout", "unanswered": True},
    "absent": {"tool": "get_order", "signature": "get", "error_class": "404", "found_nothing": True},
    "shell": {"tool": "bash", "signature": "ls"},
    "write": {"tool": "save", "signature": "save"},
    "miswrite": {"tool": "save", "signature": "save", "error_class": "Timeout", "unanswered": True},
    "denied": {"tool": "save", "signature": "save", "error_class": "ToolDenied"},
    "blocked": {"tool": "save", "signature": "save", "error_class": "ToolBlocked"},
}
EVENTS = {
    "person": lambda run: run.user_input(),
    "harness": lambda run: run.user_input(automatic=True),
    "progress": lambda run: run.progress(progress=f"at {run.now}"),
    "start": lambda run: run.run_started(expects_outcome=False),
    "stop": lambda run: run.run_stopped(cause="natural"),
    "abort": lambda run: run.run_stopped(cause="aborted"),
    "begin": lambda run: run.action_started(call_id="c", tool="refund", signature="refund 1"),
    "end": lambda run: run.action(call_id="c", result="paid", **CALLS["pay"]),
    "intent": lambda run: run.effect_intent(operation_id="op", request_hash="h", idempotency_key="k"),
    "approval": lambda run: run.run_stopped(cause="approval"),
    "verified": lambda run: run.outcome(verified=True, source="checker"),
}


def played(script, policy="", **fields):
    run = Timeline(policy)
    for word in ["start", *script.split()]:
        run.at(run.now + 1)
        EVENTS[word](run) if word in EVENTS else run.action(result=f"at {run.now}", **CALLS[word], **fields)
    return run


def inferred(run):
    told = [one for one in run.changes if one.check == "effect" and one.evidence.get("inferred")]
    return " ".join(f"{one.to}/{one.severity}" for one in told)


@pytest.mark.parametrize(
    ("tool", "access"),
    [
        ("API-post-search", "read"),
        ("create_or_update_file", "write"),
        ("mcp__slack__postMessage", "add"),
        ("SendSMSReply", "add"),
        ("add_comment", "add"),
        *((tool, "read") for tool in ("can_send_mms", "place_info", "refundStatus", "transfer_history")),
        *((tool, "add") for tool in ("post_status", "send_refund_details", "book_place")),
        ("mcp__search__create_ticket", "add"),
        *(
            (tool, None)
            for tool in ("mcp__google_pay__balance", "tmux_send_keys_to_pane", "add_numbers", "TodoWrite")
        ),
        *((tool, None) for tool in ("add", "math.add", "send_keys", "send_input", "run_shell_command")),
        *((tool, None) for tool in ("bookmarks", "address", "settings", "write_stdin")),
    ],
)
def test_the_words_of_a_name_say_what_a_tool_does(tool, access):
    assert access_of(DEFAULT_POLICY, tool, None) == (access, "name")


def test_the_policy_outranks_the_call_and_the_call_its_name():
    policy = parse_policy('tool.refund.access = "read"')
    assert access_of(policy, "refund", "write") == ("read", "policy")
    assert access_of(policy, "send", "write") == ("write", "call")


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("pay other stop", ""),
        ("rejected pay", ""),
        ("lost stop", "indeterminate/info indeterminate/warning"),
        ("blind blind", "indeterminate/info indeterminate/info"),
        ("lost read stop", "indeterminate/info"),
        ("lost stop person", "indeterminate/info indeterminate/warning indeterminate/info"),
        ("lost pay", "indeterminate/info unsafe_retry/critical"),
        ("lost misread shell harness rejected", "indeterminate/info unsafe_retry/critical"),
        ("lost abort start pay", "indeterminate/info indeterminate/warning unsafe_retry/critical"),
        ("lost read pay", "indeterminate/info accepted/info"),
        ("lost absent pay", "indeterminate/info accepted/info"),
        ("lost person pay", "indeterminate/info accepted/info"),
        ("lost held held", "indeterminate/info"),
        ("pay read rejected miswrite pay pay", "duplicate_effect/warning duplicate_effect/critical"),
        *((f"pay {between} pay", "") for between in ("write", "other", "shell", "person", "progress")),
        ("pay held", ""),
        ("intent lost intent pay", ""),
        ("begin intent read end intent pay", ""),
        ("begin start pay", "indeterminate/info unsafe_retry/critical"),
        ("begin abort end", "indeterminate/warning accepted/info"),
        ("begin approval start pay abort", ""),
    ],
)
def test_an_add_is_an_effect(script, told):
    assert inferred(played(script)) == told


def test_the_record_says_that_it_is_inferred_and_its_line_of_policy_corrects_it():
    alarm = played("read lost pay").last("effect", "refund#2")
    assert alarm.evidence["policy_line"] in alarm.next_action and "inferred" in alarm.next_action
    assert inferred(played("read lost pay", policy=alarm.evidence["policy_line"])) == ""


@pytest.mark.parametrize("batches", [(1, 1, 2), (1, 2, 2)])
def test_a_read_beside_an_attempt_is_no_look(batches):
    run = Timeline()
    for word, batch in zip(("lost", "read", "pay"), batches, strict=True):
        run.action(result=word, batch=batch, **CALLS[word])
    assert run.verdict("effect", "refund#1") == "unsafe_retry"


def test_a_write_that_fails_beside_one_that_succeeds_is_undelivered():
    assert played("miswrite write stop", batch=1).verdict("stop") == "undelivered"


def test_a_further_duplicate_is_news_after_a_resolution():
    run = played("pay pay")
    run.resolution(check="effect", by="on-call")
    run.action(result="again", **CALLS["pay"])
    assert run.history("effect", "refund#1") == ["duplicate_effect", "resolved", "duplicate_effect"]


def test_a_flood_of_one_add_is_a_loop_whatever_ids_it_returns():
    alarm = played("pay " * 4, acknowledged=True).last("loop")
    assert (alarm.to, alarm.severity) == ("stuck_loop", "critical")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("lost held", "unsafe_retry"),
        ("begin", "unsafe_retry"),
        ("pay read", "duplicate_effect"),
        *((script, None) for script in ("other", "rejected", "lost read", "pay person", "begin approval")),
    ],
)
def test_a_guard_can_ask_what_a_call_would_be(script, verdict):
    run = played(script).state
    assert would_repeat(run, "refund", "refund 1") == (verdict and (verdict, True))
    assert would_repeat(run, "refund", "refund 1", "add") == (verdict and (verdict, False))
    assert would_repeat(run, "refund", "refund 1", "write") is None


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        *((script, "undelivered") for script in ("rejected", "miswrite read", "blocked harness")),
        *((script, "finished") for script in ("misread", "miswrite write", "denied", "blocked person")),
        *((script, "finished") for script in ("lost", "lost held", "pay held", "intent rejected")),
    ],
)
def test_a_run_whose_last_write_failed_is_undelivered(script, verdict):
    assert played(f"{script} stop").verdict("stop") == verdict


@pytest.mark.parametrize(
    ("then", "verdict"),
    [("person", "undelivered"), ("verified", "verified_complete"), ("start stop", "finished")],
)
def test_undelivered_ends_with_an_outcome_or_a_fresh_start(then, verdict):
    assert played(f"rejected stop {then}").verdict("stop") == verdict


@pytest.mark.parametrize(
    ("policy", "news", "verdict"),
    [("", "", "undelivered"), ("", "b", "finished"), ('severity.loop.stuck_loop = "info"', "", "finished")],
)
def test_a_run_that_ends_in_a_loop_is_undelivered(policy, news, verdict):
    run = played("", policy)
    run.calls("aaaa", result="same")
    run.calls(news, result=fresh)
    run.run_stopped(cause="natural")
    assert run.verdict("stop") == verdict


def test_a_run_that_only_a_relay_reports_has_effects_and_no_other_alarm():
    run = Timeline()
    run.run_started(relayed=True, agent="mcp")
    for word in ("lost", "held", "pay", *["read"] * 9):
        run.action(result="same", relayed=True, **CALLS[word])
        run.guard_acted(action="hold")
    run.at(10**7)
    assert [one.to for one in run.changes if one.severity in ("warning", "critical")] == ["unsafe_retry"]


@pytest.mark.parametrize("order", [(True, None), (None, True)])
@pytest.mark.parametrize(
    ("script", "told"), [("pay", ""), ("lost pay", "indeterminate/info unsafe_retry/critical")]
)
def test_a_call_that_a_relay_and_a_span_both_report_counts_once(order, script, told):
    run = played("")
    run.run_started(relayed=True, agent="mcp")
    for word in script.split():
        for relayed in order:
            named = {} if relayed else {"tool": "shop_refund", "signature": "as the span has it"}
            run.action(result=word, relayed=relayed, **CALLS[word] | named)
    assert inferred(run) == told
    assert (run.state.task.steps, run.state.identity.agent) == (len(script.split()), None)


def test_a_run_that_hangs_in_its_first_call_stalls_and_names_the_call():
    run = Timeline()
    run.run_started()
    run.at(10).action_started(call_id="c", tool="crm_lookup")
    assert run.at(2000).dated("deadline") == ("stalled", 910)
    assert run.last("deadline").reason.endswith("crm_lookup has been in flight for 15 min")
    assert [tool for tool, _ in calls_in_flight(run.state)] == ["crm_lookup"]
