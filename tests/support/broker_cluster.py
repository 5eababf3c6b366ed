"""Three real brokers, each a controller too, with Kafka's own timeouts."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tests.support.broker import Broker, free_ports

REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class Cluster:
    """`nodes` has each `Broker` by its id."""

    def __init__(self, folder, listeners=None, properties=None):
        controllers = dict(enumerate(free_ports(3), start=1))
        options = {"docker": False, "listeners": listeners, "properties": REPLICATED | (properties or {})}
        self.nodes = {
            node: Broker(folder / str(node), node=node, controllers=controllers, **options)
            for node in controllers
        }
        self.addresses = {
            name: ",".join(broker.addresses[name] for broker in self.nodes.values())
            for name in self.nodes[1].addresses
        }
        self.address = self.addresses["PLAINTEXT"]

    def __enter__(self):
        with ExitStack() as stack:
            for broker in self.nodes.values():
                stack.push(broker)
            with ThreadPoolExecutor() as threads:  # none serves until two are up
                list(threads.map(Broker.start, self.nodes.values()))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def partitions(self, asked, topics=None):
        """Each has its `leader` and its `isr`, as the node `asked` knows them."""

        async def ask():
            host, port = self.nodes[asked].address.split(":")
            connection = await create_conn(host, int(port))
            try:
                return (await connection.send(MetadataRequest(topics))).to_object()["topics"]
            finally:
                await connection.close()

        return [partition for topic in asyncio.run(ask()) for partition in topic["partitions"]]
