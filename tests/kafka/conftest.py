import asyncio

import pytest

from runvitals.streams.log.topics import ensure_events_topic
from tests.support.broker_records import Records


@pytest.fixture
def events(kafka):
    asyncio.run(ensure_events_topic(kafka))
    return Records(kafka)


@pytest.fixture
def alerts(kafka):
    Records(kafka, kafka.incidents_topic).create(partitions=1)
    return Records(kafka, kafka.alerts_topic).create(partitions=1)
