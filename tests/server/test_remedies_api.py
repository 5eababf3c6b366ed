"""The limits on a search for a false alarm's remedy."""

import asyncio
import json

from aiohttp import ClientSession

from runvitals.streams.server.api import policy
from runvitals.streams.server.app import ServerSettings, open_server
from tests.server import scenes


def remedy_of_the_oldest(folder):
    async def ask():
        async with (
            open_server(ServerSettings(port=0, data=folder)) as server,
            ClientSession(server.url) as http,
        ):
            events = [
                event for name in ("oldest", "unread", "cut", "latest") for event in scenes.looping(name)
            ]
            await http.post("/v1/events", data="\n".join(map(json.dumps, events)))
            await http.post(
                "/v1/resolutions", json={"by": "ana", "runs": ["oldest"], "feedback": "false_alarm"}
            )
            answer = await http.post("/v1/remedies", json={"runs": ["oldest"]})
            return answer.status, await answer.json()

    return asyncio.run(ask())


def test_of_a_large_store_it_replays_the_marked_run_and_the_latest_whole_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "LATEST_EVENTS", 10)
    _, answer = remedy_of_the_oldest(tmp_path)

    assert answer["found"][0]["advice"][-1] == "Among 2 runs, it also drops 1 stuck_loop alarm: latest."


def test_a_search_that_runs_out_of_time_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "TIME_LIMIT_S", 0)
    status, answer = remedy_of_the_oldest(tmp_path)

    assert (status, answer["error"]) == (
        503,
        "no answer was found in 0 s; `runvitals calibrate` has no such limit",
    )


def test_an_offer_is_applied_on_top_of_the_policy_in_force_and_a_bad_one_changes_nothing(tmp_path):
    async def apply(*changes):
        async with (
            open_server(ServerSettings(port=0, data=tmp_path)) as server,
            ClientSession(server.url) as http,
        ):
            bodies = ({"changes": [{"key": key, "new": new}], "by": "ana"} for key, new in changes)
            statuses = [(await http.post("/v1/remedies/apply", json=body)).status for body in bodies]
            return statuses, await (await http.get("/v1/policy")).json()

    good = [("stall_s", 1800), ("tool.poll.poll_for_s", 600)]
    bad = [
        ("stall_s", "long"),
        ("name", "x"),
        ("a.b", 1),
        ("a.b.stall_s", 1),
        ("= 1\n", 1),
        ("schedule.x.grace_s", 1),
    ]
    statuses, in_force = asyncio.run(apply(*good, *bad))

    assert statuses == [200] * 2 + [400] * 6
    assert in_force["document"]["stall_s"] == 1800
    assert in_force["document"]["tool"] == {"poll": {"poll_for_s": 600}}
