"""`make hooks`: the real Claude Code, Codex and Gemini CLI, with the hook installed and a mock for a model.

They run in a network namespace that has only loopback. `--record` rewrites tests/hooks/recorded instead, and
any other arguments go to pytest.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hooks.programs import launching, recording

INSIDE = "--inside-namespace"


def in_namespace(*command):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    return subprocess.run([*unshare, "sh", "-c", 'ip link set lo up && "$@"', "sh", *command]).returncode


def main(arguments):
    if arguments[:1] != [INSIDE]:
        if sys.platform != "linux" or in_namespace("true"):
            return "No network namespace can be made here, and the programs are never run with a network."
        launching.install()
        return in_namespace(sys.executable, "-m", __package__, INSIDE, *arguments)
    if "--record" in arguments:
        return recording.record()
    return pytest.main([str(Path(__file__).with_name("checks.py")), *arguments[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
