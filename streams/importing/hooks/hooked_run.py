"""One conversation, the main one or a subagent's, as a run: its events, its fold and its guard."""

import os

from msgspec import Struct, field

from runvitals import events
from runvitals.digests import BegunCall, Digester
from runvitals.refusals import DENIED
from runvitals.streams.importing.hooks.programs import Program, ToolCall, as_name
from runvitals.streams.importing.hooks.transcript_tail import TranscriptTail, outputs_in
from runvitals.streams.importing.recorder import OpenCall, Recorder, Recording
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import apply_event
from runvitals.tables.guarding import Decision, GuardState, Permission
from runvitals.tables.policy import DEFAULT_POLICY, read_policy

LONGEST_WAIT_S = 7 * 86400
MAX_OPEN_CALLS = 64


class HookedState(Recording, omit_defaults=True):
    role: str | None = None
    fold: bytes = b""
    guard: GuardState = field(default_factory=GuardState)
    tail: TranscriptTail = field(default_factory=TranscriptTail)
    wait: str | None = None
    """The lease, while a person is being asked."""
    halt: str | None = None
    """Why the guard ended the turn that is `turn`."""
    turn: str | None = None
    batch_is_open: bool = False
    calls: dict[str, OpenCall] = field(default_factory=dict)
    """Where version 1 kept its open calls."""

    def __post_init__(self) -> None:
        self.open_calls |= {key: [call] for key, call in self.calls.items()}
        self.calls = {}


class HookContext(Struct):
    """What one hook process shares among the threads that it touches."""

    program: Program
    now: float
    digester: Digester
    policy_path: str | None
    emitted: list[events.Event] = field(default_factory=list)


class HookedRun:
    def __init__(self, state: HookedState, context: HookContext) -> None:
        self.state = state
        self._context = context
        self._run = decode_run(state.fold) if state.fold else None
        self._recorder = Recorder(state, context.digester, self._fold)
        self._recorder.now = context.now
        if not state.ids.marks:  # By chance, as a state that is begun afresh must not repeat earlier ids.
            state.ids.mark(context.digester, os.urandom(8))

    def save(self) -> None:
        self.state.fold = encode_run(self._run) if self._run else b""

    def begin(self) -> None:
        state, program = self.state, self._context.program
        if state.is_running:
            return
        state.halt = None
        self._recorder.start(agent=program.agent, labels={"subagent": state.role} if state.role else None)
        if not program.reports_every_ending:
            # Silence may mean that the turn ended with no hook, and that the person has gone to lunch.
            self._recorder.add(
                events.ActionStarted, call_id="turn", tool="turn", timeout_s=4 * LONGEST_WAIT_S
            )

    def take_prompt(self, prompt: str | None, automatic: bool) -> None:
        self.begin()
        self.end_wait()
        self._recorder.prompt(prompt, automatic)

    def go_on(self) -> None:
        """The model is at work. If no prompt set it going, a stop hook or the harness did."""
        if not self.state.is_running and self.state.halt is None:
            self.take_prompt(None, automatic=True)

    def detach(self) -> None:
        if self.state.is_running and not self.state.is_detached:
            self.state.is_detached = True
            self._recorder.add(events.RunStarted, detached=True)

    def wait_for_person(self) -> None:
        state = self.state
        if state.is_running and state.wait is None:
            state.wait = f"prompt-{state.calls_begun}"
            self._recorder.add(
                events.Lease,
                lease_id=state.wait,
                kind="approval",
                owner="the user",
                expires_at=self._context.now + LONGEST_WAIT_S,
                resume_ref=self._context.digester.digest(state.run_id),
                batch="prompts",  # As one batch, many prompts are not a lease renewed too often.
            )
            self._recorder.add(events.RunStopped, cause="approval")

    def end_wait(self) -> None:
        if self.state.wait is not None:
            self._recorder.add(events.LeaseReleased, lease_id=self.state.wait)
            self.state.wait = None

    def begin_call(self, call: ToolCall) -> None:
        state, (key, begun) = self.state, self._digested(call)
        state.batch += not state.batch_is_open
        state.batch_is_open = True
        state.open_calls.pop(key, None)  # An equal call with no id, which was refused and so never ended.
        timeout_s = LONGEST_WAIT_S if begun.tool in self._context.program.waiting_tools else None
        self._recorder.begin_call(key, begun, timeout_s=timeout_s)
        if len(state.open_calls) > MAX_OPEN_CALLS:
            del state.open_calls[next(iter(state.open_calls))]

    def fail_call(self, call: ToolCall) -> None:
        for opened in self.state.open_calls.get(as_name(call.tool_use_id or ""), ()):
            opened.failed = True

    def end_calls(self, calls: list[ToolCall], is_whole_batch: bool) -> None:
        state = self.state
        self.end_wait()  # First, since steps made during a wait do not count.
        state.batch += not state.batch_is_open and (is_whole_batch or not state.open_calls)
        state.batch_is_open = False
        for call in calls:
            (key, begun), (result, failed) = self._digested(call), call.result()
            opened = self._recorder.take_call(key) or OpenCall(None, begun.tool, begun.signature, state.batch)
            if is_whole_batch:
                failed, opened.batch = failed or opened.failed, state.batch
            self._recorder.end_call(opened, begun, result, failed)

    def catch_up(self, reply: str | None = None) -> bool:
        """Reports what only the transcript tells. Returns whether that ended a call."""
        state, recorder, ended = self.state, self._recorder, False
        offset, lines = state.tail.offset, state.tail.read()
        for key, output in outputs_in(lines, state.open_calls):
            header = output[:200] if isinstance(output, str) else ""
            if "\nProcess running" not in header and (opened := recorder.take_call(key)):
                self.end_wait()
                state.batch_is_open, ended = False, True
                begun = BegunCall(opened.tool, opened.signature, "null")
                recorder.end_call(opened, begun, output, DENIED if "rejected by user" in header else True)
        calls = [recorder.model_call(*answer) for answer in state.tail.uncounted(lines, offset)]
        if digest := recorder.digester.reply(reply):
            # The transcript may lag, and then a later event has this answer's cost.
            calls = calls or [recorder.model_call(None, None, 0.0 if state.tail.offset else None)]
            calls[-1].reply = digest
        for call in calls:
            recorder.send(call)
        return ended

    def stop(self, cause: str, detail: str | None = None) -> None:
        if self.state.is_running:
            self._recorder.stop(cause, detail)
            self.state.wait, self.state.batch_is_open = None, False

    def decide(self, permission: Permission) -> Decision | None:
        """What to do, once it has been reported."""
        decision = self.state.guard.decide(self._run, permission) if self._run else None
        if decision is None:
            return None
        self._recorder.send(decision.event(self._context.now))
        if decision.shadow:
            return None
        if decision.action == "stop":
            self.stop("stop_condition", decision.detail)
            self.state.halt = decision.text
        return decision

    def _digested(self, call: ToolCall) -> tuple[str, BegunCall]:
        """With the key that finds it again. Gemini CLI gives its calls no id."""
        begun = self._context.digester.begin(as_name(call.tool_name), call.tool_input)
        return as_name(call.tool_use_id or begun.signature or begun.tool), begun

    def _fold(self, event: events.Event) -> None:
        path = None if self._run else self._context.policy_path
        policy = read_policy(path) if path else self._run.policy if self._run else DEFAULT_POLICY
        self._run = apply_event(self._run, event, event.ts, policy, [])
        self.state.guard.note(event, self._run)
        self._context.emitted.append(event)
