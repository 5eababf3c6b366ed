"""One hook, from start to exit. Whatever goes wrong, it exits 0: any other status could block the agent.

Loading the fold takes several times as long as Python's own start, and an agent would wait for that at every
call. So a hook that had to load it leaves a copy of itself on standby, and later ones only hand over their
input. Until that has failed, nothing is imported but a few small modules in C.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import gc
import os
import sys
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

TIME_LIMIT_S = 2.5
"""Under the timeout that `install` sets, which a program may report to its user as an error."""
LAST_DELIVERY_S = 1.0
"""How long the end of a session waits for its events to leave, as its container may be about to go."""
STANDBY_S = 120.0
"""How long a standby waits for the next hook."""
MAX_PAYLOAD_BYTES = 32 << 20

_HAND_OVER_S = 0.5
_COMPLAINT = b"runvitals hook: "


class _OutOfTime(BaseException):
    """Nothing on the way may take it for an error of its own."""


def run_hook(arguments: list[str]) -> None:
    """It never returns."""
    gc.disable()
    os.umask(0o077)  # Its files are the owner's alone.
    signal.signal(signal.SIGALRM, _give_up)

    def reply() -> bytes:
        if sys.stdin.isatty():
            return _COMPLAINT + b"an agent runs this, with JSON on standard input. See --help.\n"
        payload, address = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1), _standby_address(arguments)
        answer = _hand_over(payload, address)
        return _answer(arguments, payload, address) if answer is None else answer

    try:
        text = _in_time(reply)
        os.write(2 if text.startswith(_COMPLAINT) else 1, text)
    finally:
        os._exit(0)  # Taking the interpreter down in order would cost a tenth of the time.


def state_folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "runvitals/hooks")


def _in_time(reply: "Callable[[], bytes]") -> bytes:
    signal.setitimer(signal.ITIMER_REAL, TIME_LIMIT_S)
    try:
        try:
            return reply()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as error:
        complaint = _COMPLAINT + ascii(str(error) or type(error).__name__)[1:-1].encode() + b"\n"
        keep_complaint(complaint)
        return complaint


def keep_complaint(complaint: bytes) -> None:
    """Programs hide a hook's standard error, and work in the background has none."""
    try:
        os.makedirs(state_folder(), exist_ok=True)
        with open(os.path.join(state_folder(), "last-error.txt"), "wb") as file:
            file.write(time.strftime("%Y-%m-%dT%H:%M:%SZ ", time.gmtime()).encode() + complaint)
    except OSError:
        return  # Standard error has it.


def _give_up(*_: object) -> None:
    raise _OutOfTime(f"gave up after {TIME_LIMIT_S} s")


def _answer(arguments: list[str], payload: bytes, standby_address: str | None) -> bytes:
    # msgspec imports it wherever it is installed, which takes 5 ms, and does as well without.
    sys.modules.setdefault("typing_extensions", None)  # type: ignore[arg-type]
    import json

    from runvitals.streams.importing.hooks.handling import handle, parse_options
    from runvitals.streams.importing.hooks.storage import EventSpool, in_background

    options = parse_options(arguments)
    answer, is_last = handle(options, payload, time.time())
    if options.url:
        EventSpool(options.url).send_in_background(LAST_DELIVERY_S if is_last else 0)
    if standby_address and STANDBY_S and not is_last:
        in_background(lambda: _stand_by(arguments, standby_address))
    return json.dumps(answer).encode() + b"\n" if answer else b""


def _standby_address(arguments: list[str]) -> str:
    """A standby serves only hooks that are just like it: the same code, options, variables and namespaces."""
    places = [__file__, ".", "/proc/self/ns/net", "/proc/self/ns/mnt"]
    inodes = [os.stat(place).st_ino for place in places if os.path.exists(place)]
    variables = [each for each in sorted(os.environ.items()) if each[0].startswith(("RUNVITALS_", "SSL_"))]
    likeness = ascii((inodes, os.stat(__file__).st_mtime, arguments, variables))
    return os.path.join(state_folder(), f"standby/{zlib.crc32(likeness.encode()):x}")


def _hand_over(payload: bytes, address: str) -> bytes | None:
    """None if no standby takes it."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(_HAND_OVER_S)
        connection.connect(address)
        if not connection.recv(1):
            return None
    except OSError:
        connection.close()
        return None
    connection.settimeout(None)
    connection.sendall(payload)
    connection.shutdown(_socket.SHUT_WR)
    return _received(connection)


def _stand_by(arguments: list[str], address: str) -> None:
    """Each hook gets a fresh copy of this process, so they run side by side and leave nothing in it."""
    import socket
    from contextlib import suppress

    from runvitals.streams.importing.hooks.handling import warm_up
    from runvitals.streams.importing.hooks.storage import locked

    os.closerange(3, 1024)
    os.makedirs(os.path.dirname(address), exist_ok=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Another has the lock, or the path is too long for a socket, or the wait is over.
    with suppress(OSError), locked(f"{address}.lock", wait=False), socket.socket(socket.AF_UNIX) as listener:
        warm_up()
        with suppress(FileNotFoundError):
            os.remove(address)
        listener.bind(address)
        listener.listen()
        listener.settimeout(STANDBY_S)
        try:
            while True:
                with listener.accept()[0] as connection:
                    if not os.fork():
                        _serve(arguments, connection)
        finally:
            os.remove(address)
            os.remove(f"{address}.lock")


def _serve(arguments: list[str], connection: _socket.socket) -> None:
    try:
        os.closerange(3, connection.fileno())  # Work that it leaves behind must not keep the address.
        connection.sendall(b"+")
        connection.sendall(_in_time(lambda: _answer(arguments, _received(connection), None)))
        connection.shutdown(_socket.SHUT_WR)
    finally:
        os._exit(0)


def _received(connection: _socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))
