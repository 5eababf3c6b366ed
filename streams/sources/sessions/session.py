"""Splits a long conversation into tasks, so that the time between them is no silence."""

from collections.abc import Iterator, Sequence

from runvitals.streams.records import Arrival
from runvitals.streams.sources.parts import Answer, Call, Part, Prompt, Stop, Unread
from runvitals.streams.sources.recorder import Recorder

_SAME_TASK_S = 60


class Session:
    """One agent's conversation. A prompt after a final answer begins the run afresh."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.ending: Stop | None = None
        """How the task ended, unless the model goes on."""
        self._prompt: tuple[Prompt, float] | None = None
        """It counts once the model answers: local commands and added context look like prompts too."""

    def hear(self, parts: Sequence[Part], at: float, ending: Stop | None = None) -> None:
        """One message. `ending` holds if it is the model's and leaves no call open."""
        if not parts:
            return
        if isinstance(prompt := parts[0], Prompt):
            is_kept = self._prompt and not self._prompt[0].automatic and prompt.automatic
            self._prompt = self._prompt[0] if self._prompt and is_kept else prompt, at
            return
        if isinstance(parts[0], Answer | Call):
            self._begin_task(at)
            self.ending = ending
        elif isinstance(parts[0], Stop):
            self.ending = None
        if not isinstance(parts[0], Unread):
            self.recorder.advance(at)
        self.recorder.record(parts)
        if self.recorder.has_open_calls():
            self.ending = None

    def forget_prompt(self) -> None:
        self._prompt = None

    def end_task(self) -> None:
        if self.ending:
            self.recorder.record([self.ending])
            self.ending = None

    def finish(self) -> Iterator[Arrival]:
        self.end_task()
        self.recorder.settle()
        return self.recorder.drain()

    def _begin_task(self, at: float) -> None:
        if self._prompt is None:
            return
        (prompt, asked_at), self._prompt = self._prompt, None
        # A stop hook that sends the model straight back to work begins no task.
        if not prompt.automatic or asked_at - self.recorder.now > _SAME_TASK_S:
            self.end_task()
        self.recorder.advance(asked_at or at)
        self.recorder.record([prompt])
