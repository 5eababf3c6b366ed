"""What a benchmark reports, and how a process's work is metered."""

import time
from typing import NamedTuple

import psutil
from rich.console import Console

from tests.support.caps import cpu_s

console = Console(width=110)


class Figure(NamedTuple):
    name: str
    measured: str


class Cost(NamedTuple):
    events: int
    cpu_s: float
    wall_s: float

    @property
    def per_cpu_second(self):
        return self.events / self.cpu_s

    @property
    def per_second(self):
        return self.events / self.wall_s

    @property
    def microseconds_each(self):
        return 1e6 * self.cpu_s / self.events


def median_cost(costs):
    """By CPU time alone: each round's ticks add a few events to the log."""
    return sorted(costs, key=lambda cost: cost.cpu_s)[len(costs) // 2]


class Meter:
    """The CPU time of all a process's threads from now on, and its resident memory."""

    def __init__(self, pid=None):
        self._process = psutil.Process(pid)
        self.began_at = time.time()
        self._cpu_before = cpu_s(self._process.pid)

    def cost(self, events):
        return Cost(events, cpu_s(self._process.pid) - self._cpu_before, time.time() - self.began_at)

    def resident_bytes(self):
        return self._process.memory_info().rss


def say(message):
    print(f"  {message}", flush=True)
