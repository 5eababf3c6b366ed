"""A real Apache Kafka broker. `python -m tests.support.broker` runs one in the foreground."""

import argparse
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.broker_hosts import CACHE, DockerHost, JavaHost, NoBroker, docker_answers

PATIENCE_S = 180
READY = "Kafka Server started"
ONE_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "auto.create.topics.enable": "false",
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Broker:
    """One node on loopback. It keeps its address and its data over `stop`, `kill` and `start`.

    `listeners` maps further listeners' names to their security protocols; see `addresses`.
    In a cluster, `controllers` has the controller port of each `node`.
    """

    def __init__(
        self,
        folder,
        *,
        port=None,
        docker=True,
        listeners=None,
        properties=None,
        format_options=(),
        node=1,
        controllers=None,
    ):
        self._host = DockerHost() if docker and docker_answers() else JavaHost(Path(folder))
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        controller_port, *ports = free_ports(len(self._protocols) + 1)
        self._node, self._controllers = node, controllers or {node: controller_port}
        self._ports = dict(zip(self._protocols, [port or ports[0], *ports[1:]], strict=True))
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in self._ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        settings = ONE_NODE | self._placement() | (properties or {})
        text = "".join(f"{name}={value}\n" for name, value in settings.items())
        self._prepare = lambda: self._host.prepare(text, self._ports.values(), format_options)
        self._prepare()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self._host.remove()
            raise
        return self

    def __exit__(self, *_):
        self._host.remove()

    @property
    def running(self):
        return self._host.running()

    def start(self):
        """Returns once the broker serves."""
        starts = self._host.log().count(READY)
        self._host.start()
        self._wait("start", lambda: self._host.log().count(READY) > starts or not self.running)
        if not self.running:
            raise RuntimeError(f"Kafka ended as it started:\n{self._host.log()[-4000:]}")

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    @contextmanager
    def frozen(self):
        self._host.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._host.signal(signal.SIGCONT)

    def erase(self):
        """Gives a stopped broker an empty disk. Not under Docker."""
        assert isinstance(self._host, JavaHost)
        shutil.rmtree(self._host.data_folder)
        self._prepare()

    def _end(self, number):
        if self.running:
            self._host.signal(number)
        self._wait("end", lambda: not self.running)

    def _wait(self, goal, reached):
        give_up_at = time.monotonic() + PATIENCE_S
        while not reached():
            if time.monotonic() > give_up_at:
                raise TimeoutError(f"Kafka did not {goal} in {PATIENCE_S} s:\n{self._host.log()[-4000:]}")
            time.sleep(0.1)

    def _placement(self):
        controller = f"127.0.0.1:{self._controllers[self._node]}"
        bound = {name: f"{self._host.bind_address}:{port}" for name, port in self._ports.items()}
        bound["CONTROLLER"] = controller
        protocols = self._protocols | {"CONTROLLER": "PLAINTEXT"}
        return {
            "log.dirs": self._host.data_folder,
            "node.id": self._node,
            "controller.quorum.voters": ",".join(
                f"{n}@127.0.0.1:{at}" for n, at in self._controllers.items()
            ),
            "listeners": ",".join(f"{name}://{at}" for name, at in bound.items()),
            "advertised.listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{protocols[name]}" for name in protocols),
        }


def main():
    parser = argparse.ArgumentParser(description="Run a local Kafka broker, without Docker, until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, default=CACHE / "kafka-data", help="kept between runs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        socket.create_server(("127.0.0.1", options.port)).close()
    except OSError:
        sys.exit(f"Port {options.port} is taken. Is a broker running already?")
    print("Starting Kafka. The first start fetches it from Maven Central.", flush=True)
    try:
        with Broker(options.data.resolve(), port=options.port, docker=False) as broker:
            print(f"Kafka listens on {broker.address}, with its data in {options.data}.", flush=True)
            with suppress(KeyboardInterrupt):
                while broker.running:
                    time.sleep(1)
                sys.exit(f"Kafka ended. See {options.data / 'broker.log'}.")
            broker.stop()
    except (NoBroker, RuntimeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


if __name__ == "__main__":
    main()
