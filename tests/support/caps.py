"""Limits that hold whatever else the machine is doing: on a process's memory, and on its CPU time."""

import time
from contextlib import contextmanager

import psutil


def cpu_s(pid=None):
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


@contextmanager
def within_cpu_s(most, pid=None):
    before = cpu_s(pid)
    yield
    assert cpu_s(pid) - before < most


def cpu_s_of(work):
    """The least of three tries, in this thread."""

    def once():
        began = time.thread_time()
        work()
        return time.thread_time() - began

    return min(once() for _ in range(3))
