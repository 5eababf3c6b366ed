"""An owner's permission to nudge and stop runs."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from runvitals.client.values import Recent
from runvitals.errors import RunvitalsError
from runvitals.guard.watch import Watch
from runvitals.messages.usage import load_prices
from runvitals.tables.guarding import Decision, Permission
from runvitals.tables.policy import DEFAULT_POLICY, Policy, parse_policy

REMEMBERED_RUNS = 1000


class Guard:
    """Give it to a run or an adapter as `guard=`. One serves any number of runs, threads and tasks.

    It nudges a model that loops. It ends the run `stop_after` further steps without recovery, or with
    `stop_over_budget`. In `shadow` it only reports. `approve` is asked before each action.
    `policy` is a policy file's path, by default RUNVITALS_POLICY. Unusable settings raise here.
    """

    def __init__(
        self,
        policy: str | os.PathLike[str] | Policy | None = None,
        *,
        nudge: bool = True,
        stop_after: int | None = None,
        stop_over_budget: bool = False,
        shadow: bool = False,
        approve: Callable[[Decision], object] | None = None,
    ) -> None:
        if stop_after is not None and (type(stop_after) is not int or stop_after < 0):
            raise RunvitalsError("a guard's stop_after must be a whole number of steps, from 0")
        self._policy = _read_policy(policy or os.environ.get("RUNVITALS_POLICY") or DEFAULT_POLICY)
        self._permission = Permission(
            nudge=nudge, stop_after=stop_after, stop_over_budget=stop_over_budget, shadow=shadow
        )
        self._approve = approve
        # A guard judges each model call at once, with its price.
        threading.Thread(target=load_prices, name="runvitals-prices", daemon=True).start()
        self._recent = Recent[str, Watch](REMEMBERED_RUNS)

    def _watch(self, run_id: str) -> Watch:
        """A run that goes on under its id, as after an approval, is judged with what came before."""
        watch = self._recent.pop(run_id, None) or Watch(self._policy, self._permission, self._approve)
        self._recent[run_id] = watch
        return watch


def _read_policy(source: str | os.PathLike[str] | Policy) -> Policy:
    if isinstance(source, Policy):
        return source
    try:
        text = Path(source).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise RunvitalsError(f"cannot read the policy file {source}: {error.strerror}") from None
    return parse_policy(text, str(source))
