"""Release 1, installed from this project's history. It borrows this environment's libraries."""

import subprocess
import sys
from pathlib import Path

import msgspec

from tests.support.paths import ROOT

RELEASE_1 = "8d60ba6"


class NoHistory(Exception):
    pass


def install_release(folder):
    """Returns the folder of its `python` and `runvitals`."""
    archive = subprocess.run(["git", "archive", RELEASE_1], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise NoHistory(f"needs commit {RELEASE_1}, which a shallow clone or a source archive lacks")
    source, programs = folder / "release-source", folder / "release/bin"
    source.mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    (packages,) = programs.parent.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(msgspec.__file__).parents[1]))
    commands = subprocess.run(
        [programs / "runvitals", "--help"], capture_output=True, text=True
    ).stdout.split()
    assert "replay" in commands and "hook" not in commands, "the present code stands in for the release"
    return programs
