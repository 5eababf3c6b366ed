"""The `runvitals` script. An agent waits for its hooks, so those start without click and rich."""

import gc
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and arguments[1:] and {"install", "-h", "--help"}.isdisjoint(arguments):
        from runvitals.streams.importing.hooks.running import run_hook

        run_hook(arguments[1:])

    gc.set_threshold(100_000, 50, 100)  # Modules and the states of runs live long, and hold no garbage.
    from runvitals.streams.cli.main import main as commands

    commands()
