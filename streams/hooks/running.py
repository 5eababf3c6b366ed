"""One hook, from start to exit. Whatever goes wrong, it exits 0: any other status could block the agent."""

import gc
import os
import signal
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
    os.umask(0o077)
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

    from runvitals.streams.hooks.handling import handle
    from runvitals.streams.hooks.options import parse_options
    from runvitals.streams.hooks.payload import MAX_PAYLOAD_BYTES
    from runvitals.streams.hooks.spool import EventSpool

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
        EventSpool(options.url).send_in_background(_complain, LAST_DELIVERY_S if is_last else 0)


def _complain(error: BaseException) -> None:
    """Programs hide a hook's standard error, and the sender has none, so the latest trouble is kept too."""
    message = f"runvitals hook: {ascii(str(error) or type(error).__name__)[1:-1]}"
    with suppress(Exception):
        print(message, file=sys.stderr, flush=True)
    with suppress(Exception):
        from runvitals.streams.hooks.storage import state_folder

        os.makedirs(state_folder(), exist_ok=True)
        with open(os.path.join(state_folder(), "last-error.txt"), "w") as file:
            print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), message, file=file)
