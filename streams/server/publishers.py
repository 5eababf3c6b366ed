"""Mistakes of those who publish, which no answer to a request can tell them of."""

import re
import time
from collections.abc import Iterator, Sequence

from runvitals.digests.digester import PUBLIC_KEY, Digester
from runvitals.digests.sealing import key_of
from runvitals.events import Action
from runvitals.streams.records import Arrival
from runvitals.streams.server.backends.backend import Problem
from runvitals.tables.across.watch import keep_latest

SHOWN_FOR_S = 600
_MAX_KEYS = 100
_AGENTS_KEY = re.compile(r"v\d+\.([0-9a-f]{8})")
_PUBLIC = Digester(PUBLIC_KEY).normalizer.partition(".")[2]


class DigestKeys:
    """Digests under different keys are never compared, so what spans their runs goes unseen."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], tuple[str, float]] = {}
        """A run and its time, by the agent's own key (empty if it does not say) and the one that sealed."""

    def add(self, arrivals: Sequence[Arrival]) -> None:
        kinds = {
            (event.normalizer, event.signature[16:]): (event, observed_at)
            for event, observed_at in arrivals
            if isinstance(event, Action) and event.signature
        }
        for event, observed_at in kinds.values():
            own = _AGENTS_KEY.match(event.normalizer or "")
            keys = (own[1] if own else "", key_of(event.signature or ""))
            keep_latest(self._latest, keys, (event.run_id, observed_at), _MAX_KEYS)

    def problems(self) -> Iterator[Problem]:
        since = time.time() - SHOWN_FOR_S
        runs = {keys: run_id for keys, (run_id, observed_at) in self._latest.items() if observed_at > since}
        by_own_key = {own: run_id for (own, _), run_id in runs.items() if own}
        by_seal = {seal: run_id for (_, seal), run_id in runs.items()}
        if len(by_own_key) > 1 or len(by_seal) > 1:
            one, other, *_ = (by_own_key if len(by_own_key) > 1 else by_seal).values()
            yield Problem(
                "keys_mixed",
                f"the digests of the runs {one} and {other} are under different keys, so a repeated effect "
                "or an outage across such runs may be missed; give all agents one RUNVITALS_DIGEST_KEY or "
                "none, and send through this server or a current client",
            )
        if run_id := runs.get((_PUBLIC, "")):
            yield Problem(
                "digests_unsealed",
                f"the run {run_id} writes digests to Kafka under the public key, so a reader can confirm a "
                "guess at its arguments; send through this server or a current client",
            )
