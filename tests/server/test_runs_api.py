import pytest

from tests.server import scenes
from tests.server.scenes import action, capped, event, finished, healthy, looping


@pytest.fixture
def fleet(server, name):
    """Lists the four runs of an agent of its own, one in each state."""
    server.send(
        *finished(f"{name}-done", agent=name),
        *looping(f"{name}-loop", agent=name, task_class="brief", labels={"team": "Süd", "env": "prod"}),
        *capped(f"{name}-cap", agent=name, labels={"env": "prod"}),
        *healthy(f"{name}-fine", agent=name, task_class="brief", parent_run_id=f"{name}-loop"),
    )
    server.wait_for_counts(name, critical=1, warning=1, running=1, ended=1)
    return lambda **query: server.get("/v1/runs", agent=name, **query)


def kinds(page):
    return [run["run_id"].partition("-")[2] for run in page["runs"]]


def test_the_worst_come_first_and_filters_narrow_them(fleet, name):
    assert kinds(fleet()) == ["loop", "cap", "fine", "done"]
    assert kinds(fleet(verdict="bounded_stop")) == ["cap"]
    assert kinds(fleet(task_class="brief")) == ["loop", "fine"]
    assert kinds(fleet(label="env=prod")) == ["loop", "cap"]
    assert kinds(fleet(label=["env=prod", "team=Süd"])) == ["loop"]
    assert kinds(fleet(parent=f"{name}-loop")) == ["fine"]
    assert kinds(fleet(q="SÜD repeated")) == ["loop"]
    assert kinds(fleet(q=".*")) == []
    two_groups = fleet(group=["ended", "warning"])
    assert (kinds(two_groups), two_groups["total"], two_groups["counts"]["critical"]) == (
        ["cap", "done"],
        2,
        1,
    )


def test_pages_neither_skip_nor_repeat_when_a_worse_run_arrives(server, fleet, name):
    first = fleet(limit=3)
    server.send(*looping(f"{name}-later", agent=name))
    server.wait_for_verdict(f"{name}-later", "stuck_loop")
    second = fleet(limit=3, after=first["next"])
    assert (kinds(first), kinds(second), second["next"]) == (["loop", "cap", "fine"], ["done"], None)
    assert {"value": name, "runs": 5} in server.get("/v1/filters")["agent"]


def test_a_run_that_recovers_leaves_the_critical_group(server, fleet, name):
    server.send(event("progress", f"{name}-loop", progress="moved"))
    server.wait_for_counts(name, warning=1, running=2, ended=1)
    assert kinds(fleet(verdict="stuck_loop")) == []


def test_a_view_shows_the_cycle_the_budget_the_receipts_and_the_children(server, name):
    server.send(*scenes.researcher(name))
    run = server.wait_for_run(
        name, lambda run: run["total_steps"] == 20 and run["group"] == "critical" and run["children"]
    )
    assert [step["lap"] for step in run["steps"]] == [None] * 8 + [1] * 3 + [2] * 3 + [3] * 3 + [4] * 3
    assert [step["is_new"] for step in run["steps"]] == [True] * 11 + [False] * 9
    budget = run["budget"]
    assert (round(budget["total_s"]), budget["margin_s"]) == (900, 60)
    assert budget["used_s"] + budget["estimate_s"] == pytest.approx(705, abs=1)  # 5 s of it under a lease
    assert [(lease["owner"], lease["state"]) for lease in run["leases"]] == [("indexer", "released")]
    (effect,) = run["effects"]
    assert [entry["kind"] for entry in effect["history"]] == ["intent", "transport", "probe"]
    assert [child["run_id"] for child in run["children"]] == [f"{name}-sources"]
    assert run["changes"] == server.verdicts(name)


def test_a_view_names_what_is_wrong_with_a_lease(embedded, name):
    def lease(lease_id, **fields):
        return event("lease", name, 20, lease_id=lease_id, kind="approval", **fields)

    soon = event("heartbeat", name, -600)["ts"]
    embedded.send(
        lease("renewed", owner="a", expires_at=soon),
        lease("renewed", owner="a", expires_at=soon),
        lease("nobody's", expires_at=soon),
        lease("old", owner="b", expires_at=soon - 610),
        event("heartbeat", name),
    )
    leases = embedded.get("/v1/run", id=name)["leases"]
    assert [(each["state"], each["renewals"]) for each in leases] == [
        ("held", 1),
        ("no_owner", 0),
        ("lapsed", 0),
    ]


def test_a_long_run_shows_its_latest_steps_under_their_own_numbers(embedded, name):
    embedded.send(*(action(name, "read", page, str(page)) for page in range(450)))
    run = embedded.get("/v1/run", id=name)
    assert (run["total_steps"], [step["step"] for step in run["steps"]]) == (450, list(range(251, 451)))


def test_parallel_calls_show_their_cycle_in_any_order(embedded, name):
    laps = enumerate(["ab", "ba", "ab", "ba"])
    embedded.send(*(action(name, tool, 1, tool, batch=batch) for batch, tools in laps for tool in tools))
    assert [step["lap"] for step in embedded.get("/v1/run", id=name)["steps"]] == [1, 1, 2, 2, 3, 3, 4, 4]


def test_polling_that_makes_progress_shows_no_cycle(embedded, name):
    for number in range(6):
        embedded.send(event("progress", name, progress=str(number)), action(name, "poll", 1, "busy"))
    steps = embedded.get("/v1/run", id=name)["steps"]
    assert [(step["is_new"], step["lap"]) for step in steps] == [(True, None)] * 6


@pytest.mark.parametrize("run_id", ["..", "a/b?c=d&e#f", "'; DROP TABLE events; --", "\x00\n ü🙂"])
def test_a_run_id_may_be_any_text(server, run_id):
    server.send(*healthy(run_id))
    assert server.wait_for_run(run_id, lambda run: run["steps"] and run["verdicts"])["run_id"] == run_id


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/runs?agnet=a", 400, "agnet: unknown filter"),
        ("/v1/runs?group=bad", 400, "group: expected"),
        ("/v1/runs?limit=0", 400, "limit: expected"),
        ("/v1/runs?limit=ten", 400, "limit: expected"),
        ("/v1/runs?after=%ff", 400, "after: expected"),
        ("/v1/runs?after=WzFd", 400, "after: expected"),
        ("/v1/runs?q=" + "a+" * 33, 400, "over the limit"),
        ("/v1/verdicts?after=soon", 400, "after: expected"),
        ("/v1/verdicts/stream?after=a.-1", 400, "after: expected"),
        ("/v1/runs?since=monday", 400, "since: expected"),
        ("/v1/incident?id=search", 400, "CHECK:GROUP"),
        ("/v1/run?id=a&steps_before=x", 400, "steps_before: expected"),
        ("/v1/run", 400, "id: missing"),
        ("/v1/run?id=%ed%a0%80", 404, "no run has this id"),
        ("/v1/events", 405, "takes POST"),
        ("/page/..%2fapp.py", 404, "not found"),
    ],
)
def test_a_bad_request_is_told_why(embedded, path, status, cause):
    answer = embedded.request("GET", path)
    assert answer.status == status
    assert cause in answer.json["error"]


def test_older_verdict_changes_come_in_pages(embedded, name):
    embedded.send(*(event("cancel_acknowledged", name, target=str(number)) for number in range(600)))
    latest = embedded.get("/v1/run", id=name)
    older = embedded.get("/v1/run", id=name, changes_before=latest["older_changes"])
    assert older["changes"] + latest["changes"] == embedded.verdicts(name)
    assert (older["older_changes"], older["verdicts"]) == (None, latest["verdicts"])


def test_a_repeated_event_is_one_step_and_a_fresh_start_counts_from_one(embedded, name):
    step = action(name, "read", 1, "page", id="once")
    embedded.send(step, step, event("run_stopped", name, cause="natural"), *healthy(name))
    run = embedded.get("/v1/run", id=name)
    assert [(each["task"], each["step"], each["is_new"]) for each in run["steps"]] == [
        (0, 1, True),
        (1, 1, True),
    ]


def test_a_long_loop_has_its_true_count_and_its_letters_hold_still(embedded, name):
    embedded.send(*scenes.laps(name, ["y", "z"], 115), action(name, "y", "again", "stale y"))
    run = embedded.get("/v1/run", id=name)
    assert (run["loop"]["laps"], "115 times" in run["verdicts"][0]["reason_now"]) == (115, True)
    assert {(step["tool"], step["letter"]) for step in run["steps"]} == {("y", "A"), ("z", "B")}


def test_each_answer_stands_beside_its_own_attempt(embedded, name):
    charge = {"operation_id": "charge"}
    embedded.send(
        *(event("effect_intent", name, **charge, request_hash=name, attempt=number) for number in (1, 2)),
        event("effect_transport", name, **charge, status="ok"),
        event("effect_transport", name, **charge, status="timeout"),
    )
    (effect,) = embedded.get("/v1/run", id=name)["effects"]
    assert [(entry["status"], entry["of_attempt"]) for entry in effect["history"][2:]] == [
        ("ok", 2),
        ("timeout", 1),
    ]


def test_a_view_has_the_call_in_flight_and_what_became_of_each_order(embedded, name):
    def order(order_id, ago):
        return event("order", name, ago, order_id=order_id, action="note", by="ana", note="try the cache")

    embedded.send(
        event("run_started", name, 100, remote=True),
        order("taken", 90),
        event("guard_acted", name, 80, action="note", order_id="taken"),
        event("action_started", name, 70, call_id="1", tool="build", timeout_s=600),
        event("heartbeat", name),
        order("open", 0),
    )
    run = embedded.get("/v1/run", id=name)
    assert [(each["id"], each["state"]) for each in run["orders"]] == [("taken", "done"), ("open", "asked")]
    assert (run["remote"], [(call["tool"], call["for_s"] >= 70) for call in run["in_flight"]]) == (
        True,
        [("build", True)],
    )


def test_a_blind_agent_is_named_with_the_setting_that_would_mend_it(server, name):
    start = event("run_started", name, agent=name, labels={"spans": "adk"})
    server.send(start, *[event("action", name, tool="search")] * 4)
    run = server.wait_for_run(name, lambda run: run["not_judged"])
    (blind,) = (one for one in server.get("/v1/blind")["agents"] if one["agent"] == name)
    assert (blind["run_id"], blind["unjudged_calls"], blind["advice"]) == (name, 4, run["advice"])
    assert "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS" in blind["advice"]
