"""The secret with which a fleet seals its digests. It is the first record of a topic of its own."""

import msgspec
from aiokafka import ConsumerRecord

from runvitals.digests.sealing import SECRET_VARIABLE, new_secret
from runvitals.errors import RunvitalsError
from runvitals.kafka.clients import open_producer
from runvitals.kafka.connection import answered
from runvitals.kafka.follower import read_all
from runvitals.kafka.settings import KafkaSettings


async def fleet_secret(settings: KafkaSettings, given: str | None = None) -> str:
    """If there is none yet it offers `given`, or a new one. Of those who offer at once, the first wins."""
    topic = settings.secret_topic
    while not (offers := await read_all(settings, topic, _offer)):
        offer = msgspec.json.encode({"v": 1, "secret": given or new_secret()})
        async with open_producer(settings) as producer, answered(settings):
            await producer.send_and_wait(topic, offer, partition=0)
    match offers[0]:
        case {"v": 1, "secret": str(secret)} if secret:
            if given and given != secret:
                raise RunvitalsError(
                    f"{SECRET_VARIABLE} is not the secret in {topic}, with which the rest of this fleet "
                    "seals its digests. Leave the variable out, or use another --prefix"
                )
            return secret
    raise RunvitalsError(f"the first record of {topic} is no secret that this version of runvitals can read")


def _offer(record: ConsumerRecord) -> object:
    return None if record.partition else msgspec.json.decode(record.value or b"")
