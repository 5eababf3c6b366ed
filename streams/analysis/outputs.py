"""The files that commands write, and the rule that none of them replaces an input or a policy in use."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from pathlib import Path

import tomli_w

from runvitals.errors import RunvitalsError
from runvitals.tables.policy import InvalidSettings, Policy, parse_policy, read_policy

InUse = Sequence[str | Path | None]

_DRAFT = re.compile(r"# (?P<id>.+), written by `runvitals calibrate` from \d+ runs and (?P<start>.+)\.\n")


def as_toml(policy: Policy, comment: str) -> str:
    """Raises if a worker would refuse it, as it would a file with thousands of task classes."""
    heading = f"# {policy.id}, {comment}.\n# A setting that is left out has its default.\n"
    text = heading + tomli_w.dumps(policy.document())
    parse_policy(text, "the changed policy")
    return text


def draft_toml(policy: Policy, start: Policy, runs: int) -> str:
    return as_toml(policy, f"written by `runvitals calibrate` from {runs} runs and {start.id}")


def check_html_output(option: str, path: Path, in_use: InUse) -> None:
    """An input may have no name here, as when it is in a folder or comes down a pipe. But it is not HTML."""
    if _holds_something(option, path, in_use) and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(15) != b"<!doctype html>":
                raise _refusal(option, path, "holds something other than a report")


def check_policy_output(option: str, path: Path, in_use: InUse, logged: Collection[Policy]) -> None:
    """A file that was named may replace a policy, but none that the log has had in force."""
    if _holds_something(option, path, in_use) and not _is_draft(path, logged):
        try:
            held = read_policy(path)
        except InvalidSettings:
            raise _refusal(option, path, "holds something other than a policy") from None
        if held in logged:
            raise _refusal(option, path, f"is in use, as {held.id}")


def name_for_draft(usual: Path, in_use: InUse, logged: Collection[Policy]) -> Path:
    """Calibrating takes several goes, so each replaces the last."""
    return next(one for one in _names(usual, in_use) if not one.exists() or _is_draft(one, logged))


def name_for_new(usual: Path, in_use: InUse, text: str) -> Path:
    """For a policy that is made to be put in force as it is. An older one may be, where no log shows it."""
    return next(one for one in _names(usual, in_use) if not one.exists() or one.read_bytes() == text.encode())


def _names(usual: Path, in_use: InUse) -> Iterator[Path]:
    numbered = (usual.with_stem(f"{usual.stem}-{number}") for number in count(2))
    return (name for name in chain([usual], numbered) if not _is_among(name, in_use))


def _is_draft(path: Path, logged: Collection[Policy]) -> bool:
    """Whether `calibrate` wrote it, and it has been neither edited nor put in force since."""
    try:
        policy = read_policy(path)
    except InvalidSettings:
        return False
    heading = _DRAFT.match(path.read_text(encoding="utf-8"))
    # A copy of the starting policy may be in the log, but came there from another file.
    return bool(
        heading and policy.id == heading["id"] and (policy.id == heading["start"] or policy not in logged)
    )


def _holds_something(option: str, path: Path, in_use: InUse) -> bool:
    """Raises if it cannot be written, or another argument names it."""
    if not path.resolve().parent.is_dir():
        raise RunvitalsError(f"{option}: there is no folder {path.parent}")
    if _is_among(path, in_use):
        raise _refusal(option, path, "is in use")
    return path.is_file() and path.stat().st_size > 0


def _is_among(path: Path, others: InUse) -> bool:
    """Under any name, as a link gives it."""
    return any(
        path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))
        for other in map(Path, filter(None, others))
    )


def _refusal(option: str, path: Path, why: str) -> RunvitalsError:
    return RunvitalsError(f"{path} {why}. Name another file with {option}")
