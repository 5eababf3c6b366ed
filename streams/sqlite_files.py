"""Opens the SQLite files of a data folder: in their latest format, and for their owner alone."""

import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runvitals.errors import RunvitalsError

STORE_FILE, OUTBOX_FILE, LOCK_FILE = "store.sqlite3", "outbox.sqlite3", "serve.lock"

_SIDE_FILES = ("", "-wal", "-shm", "-journal")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def open_database(
    path: Path, migrations: Sequence[str], *, pragmas: str = "", in_use: str | None = None
) -> sqlite3.Connection:
    """Makes the file and its folder if need be. Any one thread at a time may use the connection.

    With `in_use`, the file stays locked while it is open, and that is what the next opener is told.
    The system frees the lock however the process ends.
    """
    with naming_errors(path, in_use):
        _make_private(path)
        connection = sqlite3.connect(path, timeout=1 if in_use else 5, check_same_thread=False)
        try:
            if in_use:
                connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            version_of(connection, path, migrations)  # before a pragma can change a newer release's file
            connection.executescript(pragmas)
            migrate(connection, migrations)
        except BaseException:
            connection.close()
            raise
    return connection


def version_of(connection: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise RunvitalsError(
            f"{path} is of version {version}, newer than the {len(migrations)} that this release reads; "
            "upgrade runvitals"
        )
    return version


def migrate(connection: sqlite3.Connection, migrations: Sequence[str]) -> None:
    """Each script makes the next version in one transaction, so a crash leaves a whole file."""
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    for version, script in enumerate(migrations[found:], start=found + 1):
        connection.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT;")


@contextmanager
def naming_errors(place: Path | str, in_use: str | None = None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        raise RunvitalsError(in_use if in_use and is_locked else f"{place}: {error}") from None


def _make_private(path: Path) -> None:
    """SQLite gives new side files the mode of their database."""
    folder = path.parent
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        for name in {path.name, STORE_FILE, OUTBOX_FILE, LOCK_FILE}:
            for side in _SIDE_FILES:
                _close_to_others(folder / f"{name}{side}")
        # One that holds something for others to read, as with `--data .`, is not ours to close.
        if not any(entry.lstat().st_mode & _OTHERS for entry in folder.iterdir()):
            _close_to_others(folder)
    except OSError as error:
        raise RunvitalsError(f"cannot keep data in {folder}: {error}") from None


def _close_to_others(path: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # a mounted volume often belongs to root
        mode = path.stat().st_mode
        if mode & _OTHERS and not mode & stat.S_ISVTX:
            path.chmod(mode & ~_OTHERS)
