"""What outlasts a run's fresh starts: the `restart` rule, and input that only passes for a person's."""

from msgspec import Struct

from runvitals.events import UserInput
from runvitals.tables.clock import RunTime
from runvitals.tables.compact import fingerprint, plain_stores, pushed, refreshed, values_of
from runvitals.tables.loop.evidence import Evidence, Totals
from runvitals.tables.loop.window import Window
from runvitals.tables.policy.rules import Rules

REMEMBERED_EVIDENCE = 128
REMEMBERED_INPUTS = 16
AUTOMATIC_FROM = 3
"""The time from which the same words, with nothing gained between, are taken for a harness's."""


class Restart(Struct, array_like=True, frozen=True, gc=False):
    starts: int
    within_s: float
    all_natural: bool

    @property
    def row(self) -> str:
        return "stuck_loop:natural_restarts" if self.all_natural else "stuck_loop"


class Start(Struct, array_like=True, frozen=True, gc=False):
    at: RunTime
    after_natural_stop: bool


class LastTurn(Struct, array_like=True, gc=False):
    """The loop's count in the turn before, until it is known who brought the new one about."""

    window: Window
    evidence: Evidence
    at_evidence: Totals


@plain_stores
class EarlierLives(Struct, array_like=True, gc=False):
    starts: tuple[Start, ...] = ()
    """From the last life that got somewhere."""
    shown: bytes = b""
    """The evidence of earlier lives, and the replies of all."""
    inputs: bytes = b""
    """Signatures of the input since the last news."""
    at_news: Totals = Totals()
    loop: Restart | None = None
    last_turn: LastTurn | None = None
    is_driven: bool = False
    """Automatic input has carried the run over a stop, and is likely to again."""
    next_turn_is_automatic: bool | None = None
    """What the input since the final stop says. None if there was none."""
    awaits_news: bool = False
    """False while new evidence would change nothing here, which spares a healthy step the search."""
    baseline_left: int = 0
    """After a change of key, how many values may look new and be among those `shown`."""
    normalizer: str | None = None
    """The last that an earlier life used."""
    at_last_start: Totals | None = None
    steps: int = 0
    unsigned: int = 0
    unjudged: int = 0
    """These three are summed over the earlier tasks."""
    idle_turns: int = 0
    """Automatic turns in a row with no call."""
    prompted_after: int = 0
    """The run's steps in all, at the latest automatic input."""
    is_prompted: bool = False

    def note_start(self, now: float, after_natural_stop: bool, at_evidence: Totals, rules: Rules) -> None:
        if len(self.starts) < 2:
            self.at_news = at_evidence
        earlier, last_at = self.loop, self.starts[-1].at if self.starts else now
        recent = (start for start in self.starts if start.at >= now - rules.restart_window_s)
        starts = self.starts = (*recent, Start(now, after_natural_stop))[-rules.restart_runs :]
        self.loop = None
        if len(starts) == rules.restart_runs:
            all_natural = all(start.after_natural_stop for start in starts[1:])
            self.loop = Restart(len(starts), now - starts[0].at, all_natural)
            if earlier is not None:
                self.loop = Restart(earlier.starts + 1, earlier.within_s + now - last_at, all_natural)
        self.awaits_news |= len(starts) > 1

    def end_turn(self, steps_in_all: int) -> int:
        """The model has replied, or is prompted again. Returns `idle_turns`, if this turn was automatic."""
        was_prompted, self.is_prompted = self.is_prompted, False
        self.idle_turns = self.idle_turns + was_prompted if 0 < steps_in_all == self.prompted_after else 0
        return self.idle_turns if was_prompted else 0

    def restart_count(self) -> None:
        self.starts, self.loop = (), None

    def remember(self, evidence: Evidence) -> None:
        for value in values_of(evidence.answers.values + evidence.progress.values):
            self._show(value)

    def note_evidence(self, value: bytes | None) -> None:
        """Of evidence that is new to this life. None stands for what no earlier life can have shown."""
        self.last_turn = None
        if value is None or (value not in self.shown and self._is_past_baseline()):
            self.starts, self.loop, self.inputs = self.starts[-1:], None, b""
            self.is_driven = self.awaits_news = False

    def note_reply(self, reply: bytes) -> None:
        self.last_turn = None
        if self._show(reply) and self._is_past_baseline():
            self.starts, self.loop = self.starts[-1:], None

    def is_automatic(self, event: UserInput) -> bool:
        """Counts the input, too."""
        if event.signature and not event.automatic:
            signature = fingerprint(event.signature)
            self.inputs, self.awaits_news = pushed(self.inputs, signature, REMEMBERED_INPUTS), True
        return self.was_automatic(event)

    def was_automatic(self, event: UserInput) -> bool:
        """Of the input that was counted last."""
        if event.automatic or not event.signature:
            return bool(event.automatic)
        return self.inputs.count(fingerprint(event.signature)) >= AUTOMATIC_FROM

    def _is_past_baseline(self) -> bool:
        left = self.baseline_left if self.loop is not None else 0
        self.baseline_left = max(0, left - 1)
        return not left

    def _show(self, value: bytes) -> bool:
        is_new = value not in self.shown
        self.shown = (
            pushed(self.shown, value, REMEMBERED_EVIDENCE) if is_new else refreshed(self.shown, value)
        )
        return is_new
