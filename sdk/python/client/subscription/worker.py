"""The one thread in which a feed lives."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

_Jobs = SimpleQueue[tuple[Future[None], Callable[[], object]] | None]


class Worker:
    """Unlike an executor it takes work while the interpreter exits, and the exit does not wait for it."""

    def __init__(self) -> None:
        self._jobs = _Jobs()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def submit(self, work: Callable[[], object]) -> Future[None]:
        with self._starting:
            if self._thread is None:
                thread = threading.Thread(
                    target=_serve, args=[self._jobs], name="runvitals-subscriber", daemon=True
                )
                thread.start()
                self._thread = thread
        done: Future[None] = Future()
        self._jobs.put((done, work))
        return done


def _serve(jobs: _Jobs) -> None:
    while _do(jobs.get()):  # No job is kept between two, so that its subscriber can be collected.
        pass


def _do(job: tuple[Future[None], Callable[[], object]] | None) -> bool:
    if job and job[0].set_running_or_notify_cancel():
        done, work = job
        try:
            work()
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)
    return job is not None
