"""One hook, from start to exit. Whatever goes wrong, it exits 0: any other status could block the agent."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds only enums, and a millisecond.
import gc
import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

TIME_LIMIT_S = 2.5
"""Under the timeout that `install` sets, which a program may report to its user as an error."""
LAST_DELIVERY_S = 1.0
"""How long the end of a session waits for its events to leave, as its container may be about to go."""


class _OutOfTime(BaseException):
    """Nothing on the way may take it for an error of its own."""


def run_hook(arguments: list[str]) -> NoReturn:
    gc.disable()
    # msgspec imports it wherever it is installed, which takes 5 ms, and does as well without.
    sys.modules.setdefault("typing_extensions", None)  # type: ignore[arg-type]
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, TIME_LIMIT_S)
    os.umask(0o077)  # Its files are the owner's alone.
    try:
        _run(arguments)
    except BaseException as error:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _complain(error)
    finally:
        os._exit(0)  # Taking the interpreter down in order would cost a tenth of the time.


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime(f"gave up after {TIME_LIMIT_S} s")


def _run(arguments: list[str]) -> None:
    # Imported here, so that even a broken installation exits 0.
    import json

    from runvitals.streams.importing.hooks.handling import handle, parse_options
    from runvitals.streams.importing.hooks.programs import MAX_PAYLOAD_BYTES
    from runvitals.streams.importing.hooks.storage import EventSpool

    options = parse_options(arguments)
    if sys.stdin.isatty():
        print(
            "An agent runs this, with JSON on standard input. See `runvitals hook --help`.", file=sys.stderr
        )
        return
    answer, is_last = handle(options, sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1), time.time())
    if answer:
        print(json.dumps(answer), flush=True)
    if options.url:
        EventSpool(options.url).send_in_background(LAST_DELIVERY_S if is_last else 0)


def _complain(error: BaseException) -> None:
    with suppress(Exception):
        print(
            f"runvitals hook: {ascii(str(error) or type(error).__name__)[1:-1]}", file=sys.stderr, flush=True
        )
    with suppress(Exception):
        from runvitals.streams.importing.hooks.storage import keep_error

        keep_error(error)
