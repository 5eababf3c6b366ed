"""Another commit, installed from this project's history. It borrows this environment's libraries."""

import subprocess
import sys
from pathlib import Path

import msgspec

from tests.support.paths import ROOT


def install(commit, folder):
    """Returns the folder of its `python` and `runvitals`. With no commit, it installs the working tree."""
    source, programs = folder / "source", folder / "venv/bin"
    source.mkdir(parents=True)
    commit = commit or _git("stash", "create").decode().strip() or "HEAD"
    subprocess.run(["tar", "-x", "-C", source], input=_git("archive", commit), check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    (packages,) = programs.parent.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(msgspec.__file__).parents[1]))
    return programs


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
