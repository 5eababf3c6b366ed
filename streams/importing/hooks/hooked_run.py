"""One conversation, the main one or a subagent's, as a run: its events, its fold and its guard."""

import os
from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct, field

from runvitals import events
from runvitals.digests import UNKNOWN, BegunCall, Digester
from runvitals.digests.effects import slept_s
from runvitals.refusals import BLOCKED, CANCELLED, DENIED
from runvitals.streams.importing.hooks.programs import (
    NESTED_ID,
    SCRIPT_TOOLS,
    Payload,
    Program,
    ToolCall,
    as_name,
)
from runvitals.streams.importing.hooks.storage import take_orders
from runvitals.streams.importing.hooks.transcript_tail import Spent, TranscriptTail
from runvitals.streams.importing.recorder import OpenCall, Recorder, Recording
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import RunFold
from runvitals.tables.guarding import Decision, GuardState, Permission, hold
from runvitals.tables.policy import DEFAULT_POLICY, read_policy

if TYPE_CHECKING:
    from runvitals.messages.parts import Call, Result

LONGEST_WAIT_S = 7 * 86400
LONGEST_PROMPT_S = 15 * 60
"""After this long, nobody seems to be there to answer it."""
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
    permission: Permission
    emitted: list[events.Event] = field(default_factory=list)


class HookedRun:
    def __init__(self, state: HookedState, context: HookContext) -> None:
        self.state = state
        self._context = context
        self._run = decode_run(state.fold) if state.fold else None
        if self._run and self._run.policy.is_a_part and context.policy_path:  # It was too large to store.
            self._run.policy = read_policy(context.policy_path)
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
        labels, permission = {"subagent": state.role} if state.role else None, self._context.permission
        remote = (permission.remote and not permission.shadow) or None
        self._recorder.start(agent=program.agent, labels=labels, remote=remote)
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
                expires_at=self._context.now + LONGEST_PROMPT_S,
                resume_ref=self._context.digester.digest(state.run_id),
                batch="prompts",  # As one batch, many prompts are not a lease renewed too often.
            )
            self._recorder.add(events.RunStopped, cause="approval")

    def end_wait(self) -> None:
        if self.state.wait is not None:
            self._recorder.add(events.LeaseReleased, lease_id=self.state.wait)
            self.state.wait = None

    def begin_call(self, call: ToolCall) -> str | None:
        """Returns why it must not run, if the guard holds it."""
        (key, begun), context = self._digested(call), self._context
        if self._is_nested(call) and not begun.tool.startswith("mcp__"):
            return None
        if earlier := key in self.state.open_calls and self._recorder.take_call(key):
            self._end_unseen(earlier, UNKNOWN, DENIED)  # It has no id, and was refused with no hook.
        held = self._run and hold(self._run, context.permission, begun.tool, begun.signature, begun.access)
        if held:
            self._recorder.send(held.event(context.now))
        if not held or held.shadow:
            self._open(key, begun, call.tool_input)
            return None
        if not context.program.ends_refused_calls:
            self._open_batch()
            self._recorder.end_call(
                OpenCall(None, begun.tool, begun.signature, self.state.batch), begun, UNKNOWN, BLOCKED
            )
            self.state.batch_is_open = bool(self.state.open_calls)
        return held.text

    def fail_call(self, call: Payload) -> None:
        for opened in self.state.open_calls.get(as_name(call.tool_use_id or ""), ()):
            opened.failed = CANCELLED if call.is_interrupt else True

    def end_calls(self, calls: list[ToolCall], is_whole_batch: bool) -> None:
        state = self.state
        self.end_wait()  # First, since steps made during a wait do not count.
        if calls and self._is_nested(calls[0]):
            return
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
        calls = []
        for at, told in state.tail.read():
            # A step that is told late keeps its own time, or the model's thinking would pass for a wait.
            recorder.now = min(max(at or inf, self._run.clock.now if self._run else 0), self._context.now)
            if isinstance(told, Spent):
                calls.append(recorder.model_call(told.model, told.usage, told.cost_usd))
                continue
            while calls:
                recorder.send(calls.pop(0))
            ended |= self._follow_rollout(told)
        recorder.now = self._context.now
        if digest := recorder.digester.reply(reply):
            # The transcript may lag, and then a later event has this answer's cost.
            calls = calls or [recorder.model_call(None, None, 0.0 if state.tail.offset else None)]
            calls[-1].reply = digest
        for call in calls:
            recorder.send(call)
        return ended

    def stop(self, cause: str, detail: str | None = None) -> None:
        if self.state.is_running:
            if self.state.wait:  # The call that the person was asked about never ran.
                while call := self._recorder.take_call(""):
                    self._end_unseen(call, UNKNOWN, DENIED)
            self._recorder.stop(cause, detail)
            self.state.wait, self.state.batch_is_open = None, False

    def decide(self) -> Decision | None:
        """What to do, once it has been reported."""
        permission = self._context.permission
        for order in take_orders(self.state.run_id) if permission.remote else ():
            self.state.guard.receive(order)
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

    def _is_nested(self, call: ToolCall) -> bool:
        """A script made it, and Codex's rollout will tell how both ended."""
        return (call.tool_use_id or "").startswith(NESTED_ID) and self.state.tail.offset > 0

    def _follow_rollout(self, part: "Call | Result") -> bool:
        from runvitals.messages.parts import Call

        key = as_name(str(part.id))
        if not self.state.is_running:
            return False
        if isinstance(part, Call):
            self._open(key, self._recorder.digested(part.tool, part.arguments), part.arguments)
        elif "\nProcess running" not in str(part.content)[:200] and (call := self._recorder.take_call(key)):
            self.end_wait()
            is_told_only_here = key.startswith(NESTED_ID) or call.tool in SCRIPT_TOOLS
            self._end_unseen(call, part.content, part.error or (None if is_told_only_here else True))
            self.state.batch_is_open &= key.startswith(NESTED_ID)
            return True
        return False

    def _open(self, key: str, begun: BegunCall, arguments: object) -> None:
        role = None
        if self._run and self.state.tail.offset and (key.startswith(NESTED_ID) or begun.tool in SCRIPT_TOOLS):
            from runvitals.messages.parts import Call
            from runvitals.streams.importing.sessions.codex_calls import role_of

            role = role_of(Call(key, begun.tool, arguments), self._run.policy)
        self._open_batch()
        timeout_s = LONGEST_WAIT_S if begun.tool in self._context.program.waiting_tools else None
        call, _ = self._recorder.begin_call(key, begun, role, timeout_s=timeout_s)
        call.access, call.slept_s = begun.access, slept_s(begun.tool, begun.arguments)
        if len(calls := self.state.open_calls) > MAX_OPEN_CALLS:
            del calls[next(iter(calls))]

    def _open_batch(self) -> None:
        self.state.batch += not self.state.batch_is_open
        self.state.batch_is_open = True

    def _end_unseen(self, call: OpenCall, result: object, error: bool | str | None) -> None:
        """No hook gives its arguments again."""
        begun = self._recorder.digested(call.tool, None, call.access)._replace(signature=call.signature)
        self._recorder.end_call(call, begun, result, error)

    def _digested(self, call: ToolCall) -> tuple[str, BegunCall]:
        """With the key that finds it again. Gemini CLI gives its calls no id."""
        begun = self._recorder.digested(as_name(call.tool_name), call.tool_input)
        return as_name(call.tool_use_id or begun.signature or begun.tool), begun

    def _fold(self, event: events.Event) -> None:
        path = None if self._run else self._context.policy_path
        policy = read_policy(path) if path else self._run.policy if self._run else DEFAULT_POLICY
        self._run = RunFold(policy).apply(self._run, event, event.ts, [])
        if self._run:
            self.state.guard.note(event, self._run)
        self._context.emitted.append(event)
