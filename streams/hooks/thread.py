"""One conversation, the main one or a subagent's, as a run: its events, its fold and its guard."""

import os
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from runvitals import events
from runvitals.digests import BegunCall, Digester
from runvitals.refusals import DENIED
from runvitals.streams.hooks.payload import ToolCall, as_name
from runvitals.streams.hooks.programs import Program
from runvitals.streams.hooks.state import OpenCall, ThreadState
from runvitals.tables.codec import decode_run, encode_run
from runvitals.tables.fold import apply_event
from runvitals.tables.guarding import Decision, Permission
from runvitals.tables.policy import Policy

LONGEST_WAIT_S = 7 * 86400
MAX_OPEN_CALLS = 64


class Context(Struct):
    """What one hook process shares among the threads that it touches."""

    program: Program
    now: float
    digester: Digester
    read_policy: Callable[[], Policy]
    emitted: list[events.Event] = field(default_factory=list)


class Thread:
    def __init__(self, state: ThreadState, context: Context) -> None:
        self.state = state
        self._context = context
        self._digester = context.digester
        self._run = decode_run(state.fold) if state.fold else None

    def save(self) -> None:
        self.state.fold = encode_run(self._run) if self._run else b""

    def begin(self) -> None:
        state, program = self.state, self._context.program
        if state.is_running:
            return
        state.is_running, state.halt = True, None
        self._emit(
            events.RunStarted,
            agent=program.agent,
            labels={"subagent": state.role} if state.role else None,
            parent_run_id=state.parent_run_id,
            chain_id=state.parent_run_id or state.run_id,
            detached=state.is_detached or None,
            expects_outcome=False,
        )
        if not program.reports_every_ending:
            # Silence may mean that the turn ended with no hook, and that the person has gone to lunch.
            self._emit(events.ActionStarted, call_id="turn", tool="turn", timeout_s=4 * LONGEST_WAIT_S)

    def take_prompt(self, prompt: str | None, automatic: bool) -> None:
        self.begin()
        self.end_wait()
        signature = self._digester.user_input(prompt)
        self._emit(events.UserInput, automatic=automatic or None, signature=signature)

    def go_on(self) -> None:
        """The model is at work. If no prompt set it going, a stop hook or the harness did."""
        if not self.state.is_running and self.state.halt is None:
            self.take_prompt(None, automatic=True)

    def detach(self) -> None:
        if self.state.is_running and not self.state.is_detached:
            self.state.is_detached = True
            self._emit(events.RunStarted, detached=True)

    def wait_for_person(self) -> None:
        state = self.state
        if state.is_running and state.wait is None:
            state.wait = f"prompt-{state.calls_begun}"
            self._emit(
                events.Lease,
                lease_id=state.wait,
                kind="approval",
                owner="the user",
                expires_at=self._context.now + LONGEST_WAIT_S,
                resume_ref=self._digester.digest(state.run_id),
                batch="prompts",  # As one batch, many prompts are not a lease renewed too often.
            )
            self._emit(events.RunStopped, cause="approval")

    def end_wait(self) -> None:
        if self.state.wait is not None:
            self._emit(events.LeaseReleased, lease_id=self.state.wait)
            self.state.wait = None

    def begin_call(self, call: ToolCall) -> None:
        state = self.state
        state.calls_begun += 1
        state.batch += not state.batch_is_open
        state.batch_is_open = True
        begun = self._digester.begin(*call.request())
        state.calls[_key(call, begun)] = OpenCall(state.calls_begun, begun.tool, begun.signature, state.batch)
        if len(state.calls) > MAX_OPEN_CALLS:
            del state.calls[next(iter(state.calls))]
        timeout_s = LONGEST_WAIT_S if begun.tool in self._context.program.waiting_tools else None
        self._emit(events.ActionStarted, call_id=str(state.calls_begun), tool=begun.tool, timeout_s=timeout_s)

    def fail_call(self, call: ToolCall) -> None:
        if opened := self.state.calls.get(as_name(call.tool_use_id or "")):
            opened.failed = True

    def end_calls(self, calls: list[ToolCall], is_whole_batch: bool) -> None:
        state = self.state
        self.end_wait()  # First, since steps made during a wait do not count.
        state.batch += not state.batch_is_open and (is_whole_batch or not state.calls)
        for call in calls:
            begun = self._digester.begin(*call.request())
            opened = state.calls.pop(_key(call, begun), None)
            result, failed = call.result()
            if is_whole_batch:
                failed = failed or bool(opened and opened.failed)
            batch = opened.batch if opened and not is_whole_batch else state.batch
            self._act(begun, opened, batch, result, failed)

    def catch_up(self, reply: str | None = None) -> bool:
        """Reports what only the transcript tells. Returns whether that ended a call."""
        usages, outputs = self.state.tail.read()
        ended = False
        for output in outputs:
            header = output.output[:200] if isinstance(output.output, str) else ""
            if "\nProcess running" not in header and (opened := self.state.calls.pop(output.call_id, None)):
                self.end_wait()
                begun = BegunCall(opened.tool, opened.signature, "null")
                self._act(
                    begun,
                    opened,
                    opened.batch,
                    output.output,
                    DENIED if "rejected by user" in header else True,
                )
                ended = True
        answers: list[dict[str, Any]] = [
            {
                "model": usage.model and as_name(usage.model),
                "input_tokens": usage.input_tokens,
                "cached_tokens": usage.cached_tokens,
                "output_tokens": usage.output_tokens,
            }
            for usage in usages
        ]
        if digest := self._digester.reply(reply):
            answers = answers or [{}]  # The transcript may lag.
            answers[-1]["reply"] = digest
        for answer in answers:
            self._emit(events.ModelCall, **answer)
        return ended

    def stop(self, cause: str, detail: str | None = None) -> None:
        state = self.state
        if state.is_running:
            self._emit(events.RunStopped, cause=cause, detail=detail)
            state.is_running, state.wait, state.calls, state.batch_is_open = False, None, {}, False

    def decide(self, permission: Permission) -> Decision | None:
        """What to do, once it has been reported."""
        decision = self.state.guard.decide(self._run, permission) if self._run else None
        if decision is None:
            return None
        self._record(decision.event(self._context.now))
        if decision.shadow:
            return None
        if decision.action == "stop":
            self.stop("stop_condition", decision.detail)
            self.state.halt = decision.text
        return decision

    def _act(
        self, begun: BegunCall, opened: OpenCall | None, batch: int, result: object, failed: bool | str | None
    ) -> None:
        self.state.batch_is_open = False
        digests = self._digester.finish(begun, result, error=failed)._asdict()
        self._emit(
            events.Action, tool=begun.tool, call_id=opened and str(opened.number), batch=batch, **digests
        )

    def _emit(self, kind: type[events.Event], /, **fields: Any) -> None:
        self._record(kind(run_id=self.state.run_id, ts=self._context.now, **fields))

    def _record(self, event: events.Event) -> None:
        event.id = os.urandom(6).hex()  # A delivery may be repeated.
        policy = self._run.policy if self._run else self._context.read_policy()
        self._run = apply_event(self._run, event, event.ts, policy, [])
        self.state.guard.note(event, self._run)
        self._context.emitted.append(event)


def _key(call: ToolCall, begun: BegunCall) -> str:
    """Gemini CLI gives its calls no id."""
    return as_name(call.tool_use_id or begun.signature or begun.tool)
