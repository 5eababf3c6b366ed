"""Mistakes of those who publish, which no answer to a request can tell them of."""

import time

from runvitals.streams.server.backends.backend import Problem
from runvitals.streams.server.view.slow_clocks import Lag
from runvitals.times import format_duration

SHOWN_FOR_S = 600


def publisher_problems(slow: Lag | None, unkeyed: tuple[str, float] | None = None) -> list[Problem]:
    problems, since = [], time.time() - SHOWN_FOR_S
    if slow and slow.observed_at > since:
        message = (
            f"the clock of the run {slow.run_id} is {format_duration(round(slow.behind_s))} behind, so such "
            "runs pass for history and notify nobody; set that agent's clock, and send ts in UTC"
        )
        problems.append(Problem("clock_behind", message))
    if unkeyed and unkeyed[1] > since:
        message = (
            f"events of the run {unkeyed[0]} reach Kafka without its run_id as their key, so such runs may "
            "be judged out of order; key each record by run_id"
        )
        problems.append(Problem("events_unkeyed", message))
    return problems
