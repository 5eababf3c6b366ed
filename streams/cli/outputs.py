"""Keeps a command from writing over a file that matters. Ask before the long work, not after it."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from runvitals.errors import RunvitalsError


def check_output(option: str, path: Path, in_use: Iterable[str | Path | None]) -> None:
    if not path.resolve().parent.is_dir():
        raise RunvitalsError(f"{option}: there is no folder {path.parent}")
    if is_among(path, in_use):
        raise RunvitalsError(f"{path} is in use. Name another file with {option}")


def check_html_output(option: str, path: Path, in_use: Iterable[str | Path | None]) -> None:
    """An input may have no name here, as when it is in a folder or comes down a pipe. But it is not HTML."""
    check_output(option, path, in_use)
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(15) not in (b"", b"<!doctype html>"):
                raise RunvitalsError(
                    f"{path} holds something other than a report. Name another with {option}"
                )


def is_among(path: Path, others: Iterable[str | Path | None]) -> bool:
    """Under any name, as a link gives it."""
    return any(
        path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))
        for other in map(Path, filter(None, others))
    )


def numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))
