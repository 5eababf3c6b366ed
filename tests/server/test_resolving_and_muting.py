import json
import time

import pytest

from tests.server.scenes import capped, double_charge, healthy, looping

pytestmark = pytest.mark.slow


def test_a_resolution_is_an_event_that_closes_one_verdict(server, name):
    server.send(*double_charge(name), *looping(name))
    server.wait_for_verdict(name, "stuck_loop")
    done = server.post(
        "/v1/resolutions", by="ana", runs=[name, name, "unknown"], check="effect", subject="charge"
    )
    assert done == {"runs": 1, "verdicts": 1}
    change = server.wait_for_verdict(name, "resolved")
    assert (change["from"], change["subject"], change["evidence"]["by"]) == (
        "duplicate_effect",
        "charge",
        "ana",
    )
    assert server.wait_for_run(name, lambda run: run["open_verdicts"] == 1)["verdicts"][0]["check"] == "loop"


def test_a_filter_resolves_what_it_matches_and_nothing_else(server, name):
    server.send(
        *looping(f"{name}-loop", agent=name),
        *capped(f"{name}-1", agent=name),
        *capped(f"{name}-2", agent=name),
    )
    server.wait_for_counts(name, critical=1, warning=2)
    done = server.post("/v1/resolutions", by="ana", filter={"agent": name, "verdict": ["bounded_stop"]})
    assert done == {"runs": 2, "verdicts": 2}
    server.wait_for_counts(name, critical=1, ended=2)


def test_a_verdict_that_the_person_has_not_seen_stays_open(server, name):
    server.send(*looping(f"{name}-seen", agent=name))
    server.wait_for_counts(name, critical=1)
    as_of = server.get("/v1/runs", agent=name)["as_of"]
    time.sleep(0.002)  # observed times are in milliseconds
    server.send(*capped(f"{name}-unseen", agent=name))
    server.wait_for_counts(name, critical=1, warning=1)
    assert server.post("/v1/resolutions", by="ana", filter={"agent": name}, as_of=as_of)["runs"] == 1
    server.wait_for_counts(name, running=1, warning=1)


@pytest.mark.parametrize("ts", [0, 1_700_000_000], ids=["no clock", "published late"])
def test_resolving_an_old_run_sets_off_none_of_its_timers(embedded, name, ts):
    embedded.send(*(each | {"ts": ts} for each in looping(name)))
    embedded.post("/v1/resolutions", by="ana", runs=[name])
    assert [change["to"] for change in embedded.verdicts(name)][2:] == ["stuck_loop", "resolved"]


def test_runs_are_muted_and_unmuted_in_bulk(server, name):
    server.send(
        *looping(f"{name}-1", agent=name), *capped(f"{name}-2", agent=name), *healthy(f"{name}-3", agent=name)
    )
    server.wait_for_counts(name, critical=1, warning=1, running=1)
    assert server.post("/v1/mutes", by="ana", filter={"agent": name}, for_s=600) == {"runs": 3}
    server.wait_for_counts(name, muted=2, running=1)
    assert server.get("/v1/run", id=f"{name}-1")["mute"]["by"] == "ana"
    server.post("/v1/mutes", by="ana", runs=[f"{name}-1"], for_s=0)
    server.wait_for_counts(name, critical=1, muted=1, running=1)


def test_a_mute_ends_by_itself(embedded, name):
    embedded.send(*looping(name, agent=name))
    embedded.post("/v1/mutes", by="ana", runs=[name], for_s=600)
    embedded.wait_for_counts(name, muted=1)
    embedded.post("/v1/mutes", by="ana", runs=[name], for_s=0.2)
    embedded.wait_for_counts(name, critical=1)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/resolutions", {"by": "ana"}, "either `runs` or `filter`"),
        ("/v1/resolutions", {"by": "ana", "runs": [], "filter": {}}, "either `runs` or `filter`"),
        ("/v1/resolutions", {"runs": []}, "`by`"),
        ("/v1/resolutions", {"by": "ana", "runs": [], "chek": "loop"}, "chek"),
        ("/v1/resolutions", {"by": "ana", "filter": {"agnet": "a"}}, "agnet: unknown filter"),
        ("/v1/resolutions", {"by": "ana", "filter": {"agent": []}}, "filter"),
        ("/v1/mutes", {"by": "ana", "runs": [], "for_s": -1}, "for_s"),
        ("/v1/mutes", {"by": "ana", "matching": {}, "for_s": 1}, "needs an `agent`"),
        ("/v1/mutes", {"by": "ana", "matching": {"agnet": "a"}, "for_s": 1}, "agnet"),
        ("/v1/resolutions", {"by": "ana", "runs": [], "check": "lop"}, "check: expected"),
        ("/v1/resolutions", {"by": "ana", "runs": [], "feedback": "meh"}, "feedback"),
        ("/v1/mutes", [], "Expected `object`"),
    ],
)
def test_a_slip_is_refused_before_it_can_select_every_run(embedded, path, body, cause):
    answer = embedded.request("POST", path, json.dumps(body))
    assert answer.status == 400
    assert cause in answer.json["error"]
