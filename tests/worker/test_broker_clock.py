"""Timers follow the broker's clock, however wrong the worker's is."""

import time

from runvitals.streams.worker.pipeline import BrokerClock


def test_a_worker_that_is_behind_learns_it_from_any_record():
    clock, broker_time = BrokerClock(), time.time() + 3600

    clock.has_passed(broker_time)
    clock.has_passed(broker_time - 86_400)

    assert abs(clock.now() - broker_time) < 60


def test_a_worker_that_is_ahead_learns_it_from_its_own_tick():
    clock, broker_time = BrokerClock(), time.time() - 3600

    clock.set(broker_time)

    assert abs(clock.now() - broker_time) < 60
