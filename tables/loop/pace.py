"""Waits that nobody declared: a repeat is part of one if the run paused since its last equal step."""

from msgspec import Struct

from runvitals.tables.compact import ABSENT, WIDTH, plain_stores
from runvitals.tables.loop.evidence import Step

LEAST_SLEEP_S = 2
STEPS_KEPT = 32
_KEPT = slice(-WIDTH * STEPS_KEPT, None)


@plain_stores
class Pace(Struct, array_like=True, gc=False):
    """A task has one only while a pause lies among its latest steps."""

    signatures: bytes
    answers: bytes = b""
    since_sleep: int = STEPS_KEPT
    """How many of those steps came after the last deliberate sleep, and below, after any pause."""
    since_pause: int = 0
    slept_s: float = 0.0
    """Since the last new evidence."""

    def is_paced(self, step: Step, slept_s: float, paused: bool) -> bool:
        """Call `after` next. `paused` says that it, or the gap before it, was long."""
        if slept_s >= LEAST_SLEEP_S:
            self.since_sleep = self.since_pause = 0
        elif paused:
            self.since_pause = 0
        self.slept_s = 0.0 if step.is_new else self.slept_s + slept_s
        # A sleep is meant as a wait, so it excuses a failure too, and a call that differs only in its sleep.
        has_slept = self.since_sleep < STEPS_KEPT and not _among(
            self.answers, self.since_sleep, step.evidence
        )
        has_paused = not step.error_class and step.signature != ABSENT and step.signature in self.signatures
        has_paused = has_paused and not _among(self.signatures, self.since_pause, step.signature)
        return step.basis is not None and (has_slept or has_paused)

    def after(self, signature: bytes, evidence: bytes) -> "Pace | None":
        """Notes a step. Returns None once the last pause is too far back."""
        self.signatures = (self.signatures + signature)[_KEPT]
        self.answers = (self.answers + evidence)[_KEPT]
        self.since_sleep, self.since_pause = self.since_sleep + 1, self.since_pause + 1
        return self if self.since_pause < STEPS_KEPT else None


def _among(ring: bytes, steps: int, value: bytes) -> bool:
    return steps > 0 and value in ring[-WIDTH * steps :]
