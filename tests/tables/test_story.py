"""What the fold says of one run, beyond its records."""

import pytest

from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.tables.story import Story, findings, loop_so_far, not_judged
from runvitals.wire import event_from_fields


class Told(Story):
    def __init__(self):
        super().__init__(DEFAULT_POLICY)
        self.now, self.records = 1000, []

    def send(self, event_type, **fields):
        self.now += 1
        event = event_from_fields({"type": event_type, "run_id": "run", "ts": self.now} | fields)
        moment = self.feed(event, self.now)
        self.records += [change for change in moment.waited + moment.changes if change.check == "loop"]
        return moment

    def calls(self, signatures, usd=None, result=None):
        for signature in signatures:
            if usd:
                self.send("model_call", cost_usd=usd)
            self.send("action", tool=signature, signature=signature, result=result or signature)

    def reason(self):
        return findings(self.run)["loop", None].reason


@pytest.fixture
def story():
    return Told()


@pytest.mark.parametrize("replies", ["a" * 230, "ab" * 230])
def test_every_equal_reply_is_counted(story, replies):
    for reply in replies:
        story.send("model_call", reply=reply)
    assert "the same reply 230 times" in story.reason()


def test_every_restart_is_counted(story):
    for _ in range(30):
        story.send("run_started")
        story.calls("a")
        story.send("run_stopped", cause="aborted")
    assert story.reason().startswith("started 30 times in 1 min 27 s")
    assert [loop.figures["starts"] for loop in story.loops] == [30]


def test_a_long_stale_loop_has_its_present_figures(story):
    story.calls([f"call {number}" for number in range(200)], result="blocked")
    assert story.reason().startswith("199 of the last 200 steps")


def test_an_answer_that_comes_despite_writes_is_counted_once_for_each_write(story):
    for number in range(50):
        story.send("action", tool="edit", signature=f"{number}", result="ok", acknowledged=True)
        story.send("action", tool="test", signature="test", result="red", error_class="failed")
    assert "the same answer came 50 times" in story.reason()


def test_a_cycle_that_follows_another_has_its_own_laps(story):
    story.calls("x" * 8 + "yz" * 115, result="same")
    assert loop_so_far(story.run).items() >= {"laps": 115, "first_step": 9, "last_step": 238}.items()
    assert [(loop.figures["laps"], loop.is_over) for loop in story.loops] == [(8, True), (115, False)]
    assert [story.lap_of(0, step) for step in (8, 9, 238)] == [(8, 1), (1, 9), (115, 9)]


def test_steps_outside_a_cycle_are_none_of_its_laps(story):
    story.calls([*"x" * 8, *(f"other {number}" for number in range(100)), *"x" * 5], result="same")
    assert "x repeated 13 times" in story.reason()


@pytest.mark.parametrize("lap", ["a", "ab"])
def test_a_loop_that_is_over_cost_what_its_laps_did(story, lap):
    story.calls("uv", usd=1)
    story.calls(lap * 5, usd=0.01 / len(lap))
    story.calls("xyz", usd=1)
    assert story.records[-1].evidence["usd_since_evidence"] == 0.05
    assert [(loop.figures["usd_since_evidence"], loop.is_over) for loop in story.loops] == [(0.05, True)]


def test_a_resolved_loop_that_goes_on_keeps_its_cost_up_to_date(story):
    story.calls("a" * 10, usd=0.1)
    story.send("resolution", check="loop", by="on-call")
    story.calls("a" * 90, usd=0.1)
    assert loop_so_far(story.run)["usd_since_evidence"] == 9.9
    story.send("run_stopped", cause="aborted")
    assert (story.records[-1].to, story.records[-1].evidence["usd_since_evidence"]) == ("ended", 9.9)


def test_a_loop_belongs_to_the_agent_that_made_it(story):
    story.send("run_started", agent="triage")
    story.calls("aaaaaxy")
    story.send("run_started", agent="billing")
    story.calls("z")
    assert [loop.agent for loop in story.loops] == ["triage"]


@pytest.mark.parametrize(
    ("event_type", "fields", "cause"),
    [
        ("action", {"tool": "t", "signature": "s", "result": "new"}, "results"),
        ("progress", {"progress": "new"}, "progress"),
        ("model_call", {"reply": "new"}, "replies"),
    ],
)
def test_a_restart_loop_says_what_cleared_it(story, event_type, fields, cause):
    for _ in range(7):
        story.send("run_started")
    story.send(event_type, **fields)
    assert (story.records[-1].to, story.records[-1].evidence["cleared_by"]) == ("working", cause)


@pytest.mark.parametrize(
    ("calls", "cause", "recovered"),
    [
        ("a" * 220, "natural", False),
        ("", "natural", True),
        ("", "aborted", False),
        ("aaxy", None, True),
        ("aa", None, None),
    ],
)
def test_a_nudge_is_recovered_from_only_if_the_repeats_end(story, calls, cause, recovered):
    story.calls("aaaa")
    story.send("guard_acted", action="nudge")
    story.calls(calls)
    if cause:
        story.send("run_stopped", cause=cause)
    assert [(act.step, act.recovered) for act in story.guard_acts] == [(4, recovered)]


def intend(story, attempt):
    return story.send(
        "effect_intent", operation_id="pay", request_hash="h", idempotency_key="k", attempt=attempt
    )


def answer(story, status, **fields):
    return story.send("effect_transport", operation_id="pay", status=status, **fields).attempt


@pytest.mark.parametrize("order", [("ok", "timeout"), ("timeout", "ok")])
def test_an_attempt_that_times_out_beside_its_retry_has_its_own_answer(story, order):
    assert [intend(story, number).attempt for number in (1, 2)] == [1, 2]
    assert {status: answer(story, status) for status in order} == {"timeout": 1, "ok": 2}


def test_an_answer_that_names_an_earlier_attempt_does_not_undo_a_later_success(story):
    intend(story, 1), intend(story, 2)
    assert [answer(story, "ok", attempt=2), answer(story, "error", attempt=1)] == [2, 1]
    assert findings(story.run)["effect", "pay"].verdict == "accepted"


def test_an_attempt_from_before_a_restart_gets_no_later_answer(story):
    intend(story, 1)
    story.send("run_started")
    assert (intend(story, 1).attempt, answer(story, "timeout")) == (2, 2)


def test_a_resent_batch_counts_once_and_cached_tokens_count(story):
    def batch():
        return [
            story.send("model_call", id="1", cached_tokens=5000, output_tokens=10),
            story.send("action", id="2", tool="t", signature="s", result="r"),
        ]

    first, again = batch(), batch()
    assert [(one.resent, one.tokens, one.is_new) for one in first] == [(False, 5010, False), (False, 0, True)]
    assert [(one.resent, one.tokens, one.is_new) for one in again] == [(True, 0, False)] * 2
    assert (story.spent.steps, story.spent.tokens, story.run.task.tokens) == (1, 5010, 5010)


@pytest.mark.parametrize(
    ("blind", "lacked"),
    [({"result": "r"}, "signature"), ({"signature": "s"}, "evidence")],
)
def test_a_run_is_not_judged_if_most_of_its_calls_over_all_turns_were_not(story, blind, lacked):
    story.calls("a")
    story.send("action", tool="t", **blind)
    assert not_judged(story.run) is None
    for event_type, fields in (("action", {"tool": "t"} | blind), ("run_stopped", {}), ("run_started", {})):
        story.send(event_type, **fields)
    story.send("run_stopped", cause="natural")
    assert not_judged(story.run) == story.records[-1].evidence["not_judged"] == lacked


def test_a_resolved_loop_goes_on_until_it_clears(story):
    story.calls("aaaa")
    story.send("resolution", check="loop", by="on-call")
    assert findings(story.run)["loop", None].goes_on
    story.calls("xy")
    assert not findings(story.run)["loop", None].goes_on


def test_a_mark_on_an_alarm_changes_no_verdict(story):
    story.calls("aaaa")
    moment = story.send("resolution", check="loop", by="on-call", feedback="real", raised_at=story.now)
    assert moment.changes == [] and story.run.loop.verdict == "stuck_loop"
