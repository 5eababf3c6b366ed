"""Mistakes of those who publish, which no answer to a request can tell them of."""

import time

from runvitals.streams.server.backends.backend import Problem

SHOWN_FOR_S = 600


def publisher_problems(slow: None, unkeyed: tuple[str, float] | None = None) -> list[Problem]:
    problems, since = [], time.time() - SHOWN_FOR_S
    if unkeyed and unkeyed[1] > since:
        message = (
            f"events of the run {unkeyed[0]} reach Kafka without its run_id as their key, so such runs may "
            "be judged out of order; key each record by run_id"
        )
        problems.append(Problem("events_unkeyed", message))
    return problems
