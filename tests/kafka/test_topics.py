import asyncio
from dataclasses import replace

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.log.topics import TopicMismatch, ensure_events_topic, ensure_topics
from tests.support.broker import free_ports
from tests.support.broker_records import Records

DAY_MS = 86_400_000


async def test_racing_workers_create_the_topics_with_their_stated_retention(kafka):
    shapes, *others = await asyncio.gather(*(ensure_topics(kafka) for _ in range(3)))

    assert others == [shapes, shapes]
    kept_days = {kafka.events_topic: 14, kafka.alerts_topic: 30, kafka.rejects_topic: 7}
    for topic, days in kept_days.items():
        configs = Records(kafka, topic).configs()
        assert (configs["cleanup.policy"], int(configs["retention.ms"])) == ("delete", days * DAY_MS)
    assert Records(kafka).configs()["message.timestamp.type"] == "LogAppendTime"
    changelog = Records(kafka, kafka.changelog_topic)
    assert (changelog.configs()["cleanup.policy"], changelog.partitions()) == ("compact", 4)
    assert shapes[kafka.changelog_topic].record_limit == 8 * 2**20


async def test_an_operators_own_retention_and_partitions_are_kept(kafka):
    events = Records(kafka).create(2, message_timestamp_type="LogAppendTime", retention_ms=DAY_MS)

    assert (await ensure_topics(replace(kafka, partitions=None)))[kafka.events_topic].partitions == 2
    assert int(events.configs()["retention.ms"]) == DAY_MS
    assert Records(kafka, kafka.changelog_topic).partitions() == 2


async def test_an_events_topic_that_trusts_producers_clocks_is_refused_with_the_cure(kafka):
    Records(kafka).create()

    with pytest.raises(
        TopicMismatch, match=r"=CreateTime.*--add-config message\.timestamp\.type=LogAppendTime"
    ):
        await ensure_events_topic(kafka)


async def test_another_number_of_partitions_is_refused(kafka):
    await ensure_events_topic(kafka)

    with pytest.raises(TopicMismatch, match="has 4 partitions, not 8"):
        await ensure_events_topic(replace(kafka, partitions=8))


@pytest.mark.parametrize(
    ("partitions", "policy", "lag_ms", "complaint"),
    [
        (4, "delete", DAY_MS, "needs cleanup.policy=compact"),
        (4, "compact", 0, "has min.compaction.lag.ms=0"),
        (2, "compact", DAY_MS, "They must be equal"),
    ],
)
async def test_a_changelog_that_would_lose_state_is_refused(kafka, partitions, policy, lag_ms, complaint):
    Records(kafka, kafka.changelog_topic).create(
        partitions, cleanup_policy=policy, min_compaction_lag_ms=lag_ms
    )

    with pytest.raises(TopicMismatch, match=complaint):
        await ensure_topics(kafka)


async def test_no_topic_is_made_short_of_replicas_unasked_while_brokers_are_down(kafka):
    down = ",".join(f"127.0.0.1:{port}" for port in free_ports(2))
    several = replace(kafka, broker=f"{kafka.broker},{down}")

    with pytest.raises(RunvitalsError, match="only 1 of what seem to be 3 brokers are up"):
        await ensure_events_topic(several)
    assert kafka.events_topic in await ensure_events_topic(replace(several, replication=1))


async def test_more_replicas_than_brokers_is_an_error_that_names_the_topic(kafka):
    with pytest.raises(RunvitalsError, match=f"cannot create the topic {kafka.prefix}.*: .*replicat"):
        await ensure_events_topic(replace(kafka, replication=3))
