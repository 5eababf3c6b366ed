import asyncio

import pytest

from runvitals.streams.log.topics import ensure_topics
from tests.worker.topics import Topics


@pytest.fixture
def topics(kafka):
    asyncio.run(ensure_topics(kafka))
    return Topics(kafka)
