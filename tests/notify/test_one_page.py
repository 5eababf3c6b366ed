"""An outage is one page, and no alarm that it does not explain is lost."""

import pytest
from msgspec.structs import replace

from runvitals.streams.notify.deciding import OUTAGE_WAIT_S, RECOVERY_S
from runvitals.tables.engine import Engine
from runvitals.wire import event_from_fields
from tests.server.scenes import event
from tests.support.notifying import TO_HOOK, Desk, failing, failing_on_a_tool, looping, slack_receivers
from tests.support.receivers import SECRET
from tests.support.timeline import START

OUTAGE, CLEARED = ("firing", "outage"), ("recovered", "outage")
LOOP, FAILED = ("firing", "stuck_loop"), ("once", "failed")
WEBHOOK = f'[receiver.hook]\nkind = "webhook"\nurl = "http://127.0.0.1/"\nsecret = "{SECRET}"\n'
T = 10


@pytest.fixture
def desk(tmp_path):
    # Under this policy a silent run raises no further alarm.
    return Desk(tmp_path, policy="silence_s = 9000").at(T)


def give_up(desk):
    desk.fail(times=1)
    desk.run.run_stopped(cause="tool_error")


@pytest.mark.parametrize("alarm", [Desk.fail, give_up])
@pytest.mark.parametrize(("alarm_at", "outage_at"), [(T, T + OUTAGE_WAIT_S - 1), (T + 1, T), (3600, T)])
def test_an_alarm_just_before_or_at_any_time_after_its_outage_is_spared(desk, alarm, alarm_at, outage_at):
    for at in sorted([alarm_at, outage_at]):
        alarm(desk.at(at)) if at == alarm_at else desk.at(at).incident(since=T)
    assert desk.at(4000).told() == [OUTAGE]
    assert desk.dispatcher.suppressed["incident"] == 1


@pytest.mark.parametrize(("alarm", "notice"), [(Desk.fail, LOOP), (give_up, FAILED)])
def test_an_alarm_that_no_outage_explains_goes_after_the_wait_even_across_a_restart(desk, alarm, notice):
    desk.incident(group="another")
    alarm(desk)
    desk.at(T + 1).restart()
    assert desk.at(T + OUTAGE_WAIT_S - 1).told() == [OUTAGE]
    assert desk.at(T + OUTAGE_WAIT_S).told() == [notice]


def test_an_alarm_that_was_sent_before_its_outage_is_still_ended(desk):
    desk.fail()
    assert desk.at(T + OUTAGE_WAIT_S).told() == [LOOP]
    desk.incident()
    desk.run.progress(progress="moved")
    assert desk.told() == [OUTAGE, ("recovered", "stuck_loop")]


def test_a_loop_of_good_answers_neither_waits_nor_is_explained(desk):
    desk.incident(group="tool_a")
    desk.run.calls("a" * 30, result="nothing")
    desk.dispatch()
    stale = desk.run.last("loop")
    desk.run.changes.append(replace(stale, id="2", run_id="2", evidence={"rule": "stale", "tool": "tool_a"}))
    assert desk.told() == [OUTAGE, LOOP, LOOP]


def test_an_alarm_that_outlasts_the_outage_is_sent_a_little_after_it_even_across_restarts(desk):
    desk.incident()
    desk.fail()
    desk.at(100).restart()
    desk.at(200).incident("cleared")
    desk.restart()
    assert desk.at(200 + RECOVERY_S - 1).told() == [OUTAGE, CLEARED]
    assert desk.at(200 + RECOVERY_S).told() == [LOOP]


def test_a_once_from_within_the_outage_is_never_sent_and_one_from_after_it_is(desk):
    desk.incident()
    give_up(desk.at(99))
    desk.at(100).incident("cleared")
    assert desk.at(200).told() == [OUTAGE, CLEARED]
    desk.run.run_started()
    give_up(desk)
    assert desk.at(300).told() == [FAILED]


def test_a_long_outage_spares_the_stall_of_a_looping_run_but_not_its_deadline(desk):
    desk.run.run_started(deadline_at=800)
    desk.incident()
    desk.fail()
    assert desk.at(700).told() == [OUTAGE]
    assert desk.run.verdict("deadline") == "stalled"
    assert desk.at(900).told() == [("firing", "deadline_exceeded")]


def test_an_outage_that_returns_at_once_goes_on_explaining(desk):
    desk.incident()
    desk.fail()
    desk.at(100).incident("cleared")
    desk.at(105).incident()
    assert desk.at(1000).told() == [OUTAGE, CLEARED, OUTAGE]


@pytest.mark.parametrize("has_outage", [False, True])
def test_an_alarm_that_ends_while_held_sends_no_recovery(desk, has_outage):
    desk.fail()
    if has_outage:
        desk.incident()
        desk.at(100).incident("cleared")
    desk.run.progress(progress="moved")
    assert desk.at(200).told() == [OUTAGE, CLEARED] * has_outage


def test_a_failure_is_not_lost_when_its_run_starts_again_during_the_wait(desk):
    give_up(desk)
    desk.at(T + 1).run.run_started()
    assert desk.at(T + OUTAGE_WAIT_S).told() == [FAILED]


def test_a_failure_is_not_lost_to_other_trouble_in_its_check(desk):
    give_up(desk)
    desk.at(T + 1).run.run_started()
    desk.run.run_stopped(cause="step_cap")
    assert desk.at(100).told() == [FAILED, ("once", "bounded_stop")]


def test_a_failure_that_is_resolved_during_the_wait_is_not_sent(desk):
    give_up(desk)
    desk.run.resolution(check="stop", by="ana")
    assert desk.at(100).told() == []


@pytest.mark.parametrize(("failed_at", "told"), [(4985, []), (5000, []), (5200, [FAILED]), (4970, [FAILED])])
@pytest.mark.parametrize("incidents_first", [False, True])
def test_a_notifier_that_is_behind_goes_by_when_things_happened(desk, failed_at, told, incidents_first):
    give_up(desk.at(failed_at))
    alarms, desk.run.changes = desk.run.changes, []
    desk.run.now = 6000
    desk.run.changes += [] if incidents_first else alarms
    desk.incident(at=4990, since=4980)
    desk.incident("cleared", at=5100)
    desk.run.changes += alarms if incidents_first else []
    assert desk.at(6100).told() == [OUTAGE, CLEARED, *told]


@pytest.mark.parametrize(
    ("receiver", "route"),
    [
        (WEBHOOK, "incidents = false"),
        (slack_receivers("hook"), "incidents = false"),
        (slack_receivers("hook"), 'verdict = "stuck_loop"'),
    ],
)
def test_a_receiver_that_gets_no_incidents_gets_its_alarms_at_once(tmp_path, receiver, route):
    desk = Desk(tmp_path, receiver + TO_HOOK + route)
    desk.incident()
    desk.fail()
    assert desk.told() == [LOOP]


@pytest.mark.parametrize(
    "route",
    [
        "",
        "incidents = true",
        'check = ["loop", "tool"]',
        'verdict = ["stuck_loop", "outage"]',
        'verdict = "stuck_loop"\nincidents = true',
    ],
)
def test_a_webhook_gets_the_outage_in_their_place(tmp_path, route):
    desk = Desk(tmp_path, WEBHOOK + TO_HOOK + route)
    desk.fail()
    desk.incident()
    assert desk.at(50).told() == [OUTAGE]


def test_a_route_that_stops_and_takes_no_incidents_keeps_none_from_later_ones(tmp_path):
    routes = f'{TO_HOOK}stop = true\nincidents = false\n[[route]]\nto = "chat"'
    desk = Desk(tmp_path, WEBHOOK + slack_receivers("chat") + routes)
    desk.incident()
    assert (desk.told(), desk.told("chat")) == ([], [OUTAGE])


def test_a_team_that_is_not_sent_the_outage_gets_its_own_alarms(tmp_path):
    routes = [f'[[route]]\nto = "{team}"\nlabels = {{ team = "{team}" }}\n' for team in ("a", "b")]
    desk = Desk(tmp_path, slack_receivers("a", "b") + "".join(routes)).at(T)
    desk.incident(labels={"team": "a"})
    desk.run.run_started(labels={"team": "b"})
    desk.fail()
    assert (desk.at(T + OUTAGE_WAIT_S).told("a"), desk.told("b")) == ([OUTAGE], [LOOP])


@pytest.mark.parametrize("mute", [{"check": "tool", "group": "search"}, {"verdict": "outage"}])
def test_a_muted_outage_still_spares_its_alarms_and_is_told_if_it_outlasts_the_mute(desk, mute):
    desk.stand(until=100, **mute)
    desk.incident()
    desk.fail()
    assert desk.at(99).told() == []
    assert desk.at(100).told() == [OUTAGE]


def test_an_outage_that_is_muted_for_one_agent_hides_no_other_agents_alarm(desk):
    desk.stand(until=100, agent="noisy")
    desk.incident(agent="noisy")
    desk.fail()
    assert desk.at(99).told() == [LOOP]


def test_an_incidents_mute_ends_with_its_resolution_and_a_runs_mute_does_not_cover_it(desk):
    desk.mute(until=1000)
    desk.stand(until=1000, check="tool", group="search")
    for to in ("outage", "resolved", "outage"):
        desk.incident(to, run_id="run")
    assert desk.told() == [OUTAGE]


def test_an_incident_is_apart_from_its_run_and_is_never_history(desk):
    desk.incident("repeated_effect", check="operation", group="refund", run_id="run")
    desk.run.changes.append(replace(desk.run.changes[-1], id="late", group="other"))
    desk.dispatch(late_s=5000)
    assert desk.told() == [("once", "repeated_effect")] * 2


def test_a_closed_run_ends_all_its_alerts(desk):
    desk.run.effect_intent(operation_id="pay", request_hash="h")
    desk.run.effect_transport(operation_id="pay", status="timeout")
    desk.loop()
    desk.told()
    closing = {"id": "last", "to": "expired", "severity": "info", "evidence": {"run_closed": "unreadable"}}
    desk.run.changes.append(replace(desk.run.last("loop"), **closing))
    assert desk.told() == [("expired", "stuck_loop"), ("expired", "indeterminate")]


@pytest.mark.parametrize(("alarm", "notice"), [(Desk.fail, LOOP), (give_up, FAILED)])
def test_an_alarm_from_before_the_tools_last_success_is_not_held_by_a_later_outage(desk, alarm, notice):
    alarm(desk)
    desk.at(T + 5).incident(since=T + 3)
    assert desk.at(T + OUTAGE_WAIT_S).told() == [OUTAGE, notice]


def test_a_new_count_of_an_outage_is_no_news_but_each_further_repeat_of_an_effect_is(desk):
    for previous in (None, "outage"):
        desk.incident(**{"from": previous})
    for previous in (None, "repeated_effect"):
        desk.incident("repeated_effect", check="operation", **{"from": previous})
    assert desk.told() == [OUTAGE, *[("once", "repeated_effect")] * 2]


def fleet(desk, events):
    """Each event with its time, through the real engine, to a notifier that was away."""
    engine = Engine()
    for at, fields in events:
        desk.run.changes += engine.advance(START + at)
        desk.run.changes += engine.feed(event_from_fields(fields | {"ts": START + at}), START + at)
    desk.run.changes += engine.advance(START + at + 10)
    return desk.at(at + 10).at(at + 60).told()


def test_a_failure_then_a_success_then_an_outage_tell_of_the_failure_and_the_outage(desk):
    def giving_up(at, run_id):
        return [(at, event) for event in (failing_on_a_tool(run_id)[1], *failing(run_id))]

    success = (22, looping("fine")[1])
    storm = [event for n in range(12) for event in giving_up(24 + n / 2, f"r{n}")]
    assert fleet(desk, [*giving_up(20, "early"), success, *storm]) == [OUTAGE, FAILED]


def test_someone_is_told_of_each_further_pod_that_repeats_an_effect(desk):
    refund = {"operation_id": "refund", "request_hash": "h"}
    steps = [{"type": "effect_intent"}, {"type": "effect_transport", "status": "ok"}]
    events = [(20 + 10 * n, step | refund | {"run_id": f"pod{n}"}) for n in range(3) for step in steps]
    assert fleet(desk, events).count(("once", "repeated_effect")) == 2


class Fleet:
    """Many runs and the real engine, in front of a desk."""

    def __init__(self, desk):
        self.desk, self.engine, self.updates = desk, Engine(updates=True), []

    def send(self, *events):
        now = START + self.desk.run.now
        for each in events:
            self.desk.run.changes += self.engine.feed(event_from_fields(each | {"ts": now}), now)

    def wait(self, seconds):
        desk = self.desk
        for _ in range(seconds):
            now = START + desk.at(desk.run.now + 1).run.now
            desk.run.changes += self.engine.advance(now)
            with desk.outbox.db:
                self.updates = desk.dispatcher.reach_teams(self.updates + self.engine.take_updates(), now)
            desk.dispatch()


def respawn(fleet, children, name="child", agent="coder"):
    for child in (f"{name}-{number}" for number in range(children)):
        fleet.send(event("run_started", child, agent=agent, parent_run_id="boss", chain_id="job"))
        fleet.wait(1)
        fleet.send(event("run_stopped", child, cause="model_error"))
        fleet.wait(2)


def test_a_respawning_chain_is_one_page_and_another_agents_failure_in_it_is_still_told(desk):
    fleet = Fleet(desk)
    respawn(fleet, 25)
    fleet.wait(OUTAGE_WAIT_S)
    assert desk.told() == [("firing", "respawning")]
    respawn(fleet, 1, "other", agent="reviewer")
    fleet.wait(OUTAGE_WAIT_S)
    assert desk.told() == [FAILED]


def test_a_childs_failure_that_no_chain_explains_goes_after_the_wait(desk):
    fleet = Fleet(desk)
    respawn(fleet, 2)
    fleet.wait(OUTAGE_WAIT_S)
    assert desk.told() == [FAILED, FAILED]


def test_an_outage_reaches_each_team_that_it_hits_once_even_after_a_restart(tmp_path):
    teams = ["first", "second", "late", "unhit"]
    routes = "".join(f'[[route]]\nto = "{team}"\nlabels = {{ team = "{team}" }}\n' for team in teams)
    desk = Desk(tmp_path, slack_receivers(*teams) + routes).at(T)
    fleet = Fleet(desk)
    for number, team in enumerate(["first", "second"] * 4):
        fleet.send(*failing_on_a_tool(str(number), labels={"team": team}))
    fleet.wait(3)
    desk.restart()
    fleet.send(*failing_on_a_tool("once", labels={"team": "late"})[:2])
    fleet.wait(2 * OUTAGE_WAIT_S)
    assert [desk.told(team) for team in teams] == [[OUTAGE], [OUTAGE], [OUTAGE], []]
    desk.incident("cleared")
    assert [desk.told(team) for team in teams] == [[CLEARED], [CLEARED], [CLEARED], []]
