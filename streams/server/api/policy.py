"""`POST /v1/policy`, which `runvitals policy apply --url` calls."""

from aiohttp import web

from runvitals.streams.records.policies import decode_policy, order_of
from runvitals.streams.server.api.answers import Refusal, json_answer
from runvitals.streams.server.backends.backend import Backend


def policy_routes(backend: Backend) -> list[web.RouteDef]:
    async def apply(request: web.Request) -> web.Response:
        try:
            asked = decode_policy(await request.read())
        except (ValueError, RecursionError) as error:
            raise Refusal(400, str(error)) from None
        policy = asked.policy
        await backend.apply_policy(order_of(policy, live=asked.live))  # the other fields are the log's to set
        return json_answer({"policy": policy.id})

    return [web.post("/v1/policy", apply)]
