"""Which signals a run's events and timers give rise to."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from runvitals import events
from runvitals.tables.access import is_a_shell
from runvitals.tables.across import signals as said
from runvitals.tables.across.signals import Links, RunName, Signal
from runvitals.tables.compact import WIDTH, fingerprint
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.verdicts import needs_a_person

LATE_S = 600.0
"""Later than this, an event can end trouble but not count towards it: history would look like one moment."""
EVIDENCE_SENT = 32

# Each says nothing of whether the tool is up. A deploy cancels many runs' calls at once.
_NO_FAULT = ("ToolDenied", "ToolBlocked", "CancelledError", "KeyboardInterrupt", "AbortError")
# A class that begins `error:` is a digest, whose digits mean nothing.
_NOT_FOUND = re.compile(r"(?i)^(?!enotfound|error:).*(not.?found|no.?such|enoent|404)").search
"""An answer about the thing asked for. ENOTFOUND is about the host."""


class Signaller:
    """Gathers until `take`. `policy` is the present one, which alone says what is scheduled."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.signals: list[Signal] = []
        self._succeeded_in: set[tuple[str, int]] = set()
        """Each tool, with the seconds for which it has been told."""

    def take(self) -> list[Signal]:
        taken, self.signals = self.signals, []
        if len(self._succeeded_in) > 4096:
            self._succeeded_in.clear()
        return taken

    def start_over(self) -> None:
        """What was taken never arrived, so no success may pass for told."""
        self.signals, self._succeeded_in = [], set()

    def note(self, run: Run, event: events.Event, observed_at: float, was: str | None) -> None:
        """Call it once the event is judged. `was` is the row of `loop` before, or "ended" after a stop."""
        if not run.clock.ticking:
            return
        late = observed_at - event.ts > LATE_S
        if type(event) in ON_ROUTINE:
            ON_ROUTINE[type(event)](self, run, event, late)
        elif type(event) is events.RunStarted and not event.relayed:
            self._on_start(run, event, late, was == "ended")
        elif type(event) is events.RunStopped and was != "ended" and run.task.stop.final:
            self._on_stop(run, event, late)
        elif type(event) is events.EffectIntent and not late:
            self._on_intent(run, event)
        elif type(event) is events.EffectTransport or type(event) is events.EffectProbe:
            self._on_answer(run, event.operation_id)
        if run.loop.row != was and "unreachable" in (was, run.loop.row):
            self.note_child(run, late=late)

    def _on_action(self, run: Run, call: events.Action, late: bool) -> None:
        if call.relayed:
            return
        if call.error_class:
            if not (call.found_nothing or _NOT_FOUND(call.error_class)):
                self._on_call(run, call.tool, call.error_class, late)
        elif (call.tool, int(run.clock.arrived_at)) not in self._succeeded_in:
            self._on_call(run, call.tool, None, late)
        if call.progress and run.chain:
            self._on_progress(run, call, late)

    def _on_model_call(self, run: Run, call: events.ModelCall, late: bool) -> None:
        if call.model:
            self._on_call(run, call.tool, call.error_class, late)

    def note_child(
        self, run: Run, *, late: bool = False, closed: bool = False, timer_at: float | None = None
    ) -> None:
        if parent := run.identity.parent_run_id:
            links = _links(run)
            is_working = not (
                closed or run.task.stop.final or links.detached or run.loop.row == "unreachable"
            )
            if not (is_working and late):
                signal = said.ChildChanged(working_since=links.began_at if is_working else None)
                self._send(run, parent, signal)
                if timer_at is not None:
                    signal.stamp, signal.noticed_after_s = timer_at, run.rules.tick_grace_s

    def note_closed(self, run: Run, at: float) -> None:
        run.clock.arrived_at = max(at, run.clock.arrived_at)
        self.note_child(run, closed=True)

    def note_policy(self, policy: Policy, schedules: Iterable[str], at: float) -> None:
        self.policy = policy
        for name in schedules:
            self.signals.append(
                said.ScheduleChanged(group=name, stamp=at, schedule=policy.schedules.get(name))
            )

    def note_resolution(self, event: events.Resolution, at: float) -> None:
        signal = said.Resolved(resolves=event.check, by=event.by, note=event.note, feedback=event.feedback)
        signal.group, signal.stamp, signal.run = event.subject or "", at, RunName(event.run_id)
        signal.own_time = at
        self.signals.append(signal)

    def _send(self, run: Run, group: str, signal: Signal) -> None:
        links, who = _links(run), run.identity
        links.sent += 1
        signal.group, signal.stamp, signal.position = group, run.clock.arrived_at, links.sent
        signal.run = RunName(
            run.run_id, who.agent, who.task_class, who.parent_run_id, who.trace_id, who.labels
        )
        signal.policy, signal.own_time = run.policy.part(who.task_class, who.agent), run.clock.now
        self.signals.append(signal)

    def _on_start(self, run: Run, event: events.RunStarted, late: bool, had_ended: bool) -> None:
        links, who = _links(run), run.identity
        chain = links.chain_id or who.trace_id or who.parent_run_id
        is_start, links.starts = run.starts != links.starts, run.starts
        begins = is_start and (run.starts == 1 or had_ended)
        links.chain_id = event.chain_id or links.chain_id
        links.detached = links.detached if event.detached is None else event.detached
        if begins:
            links.began_at, links.heard_a_person = run.clock.arrived_at, False
            self._send(run, run.run_id, said.ParentChanged(stopped_by=None))
        self.note_child(run, late=late)
        if (joined := run.chain) and (begins or joined != chain):
            self._send(run, joined, said.MemberBegan(afresh=begins and had_ended, late=late))
        for name, schedule in self.policy.schedules.items():
            if schedule.matches(who.agent, who.task_class, who.labels):
                self._send(run, name, said.JobStarted(schedule=schedule, late=late))
                self.signals[-1].policy = self.policy.part(who.task_class, who.agent)

    def _on_stop(self, run: Run, event: events.RunStopped, late: bool) -> None:
        task = run.task
        if event.cause not in ("natural", "done_tool") and not late:
            self._send(run, run.run_id, said.ParentChanged(stopped_by=event.cause or "no cause given"))
        self.note_child(run)
        if chain := run.chain:
            applied = [
                name for name, one in run.effects.entries.items() if one.status.row == "verified_applied"
            ]
            shown = (
                task.evidence.answers.values,
                task.evidence.progress.values,
                b"".join(map(fingerprint, applied)),
            )
            on_its_cause = run.stop.row != "false_complete" and needs_a_person(run.stop.severity)
            signal = said.MemberStopped(
                began_at=_links(run).began_at,
                began_own_time=task.started_at,
                evidence=b"".join(values[-EVIDENCE_SENT * WIDTH :] for values in shown),
                heard_a_person=_links(run).heard_a_person,
                ended_badly=on_its_cause or task.standing_loop() is not None,
                tokens=task.tokens,
                usd=task.usd,
                late=late,
                digest_key=task.evidence.key(),
                lacks_tokens=task.allowance.no_tokens_from is not None,
                lacks_usd=task.allowance.no_usd_from is not None,
            )
            self._send(run, chain, signal)

    def _on_call(self, run: Run, tool: str, error_class: str | None, late: bool) -> None:
        if not error_class:
            if (tool, second := int(run.clock.arrived_at)) not in self._succeeded_in:
                self._succeeded_in.add((tool, second))
                self.signals.append(said.Succeeded(group=tool, stamp=float(second)))
        elif not (late or error_class in _NO_FAULT):
            is_watched = run.policy.tool_rules(tool).outage
            if is_watched or (is_watched is None and run.rules.outage and not is_a_shell(tool)):
                self._send(run, tool, said.Failed(error_class=error_class))

    def _on_progress(self, run: Run, event: events.Progress | events.Action, late: bool) -> None:
        if (
            event.progress
            and (chain := run.chain)
            and (progress := fingerprint(event.progress)) != _links(run).progress
        ):
            _links(run).progress = progress
            self._send(run, chain, said.MemberHadNews(progress=progress, digest_key=run.task.evidence.key()))

    def _on_input(self, run: Run, event: events.UserInput, late: bool) -> None:
        if (chain := run.chain) and not run.task.lives.was_automatic(event):
            _links(run).heard_a_person = True
            self._send(run, chain, said.MemberHadNews(progress=b""))

    def _on_intent(self, run: Run, event: events.EffectIntent) -> None:
        effect = run.effects.entries[event.operation_id]
        is_new_attempt = (
            effect.intent is not None and effect.intent.at == run.clock.now and not effect.transport
        )
        if effect.intent and is_new_attempt:
            signal = said.Intended(
                request_hash=event.request_hash,
                idempotency_key=effect.intent.key,
                repeat_safe=effect.intent.repeat_safe,
            )
            self._send(run, event.operation_id, signal)

    def _on_answer(self, run: Run, operation_id: str) -> None:
        effect = run.effects.entries[operation_id]
        not_applied = effect.status.row == "verified_not_applied"
        if effect.intent and (not_applied or _links(run).had_one_not_applied):
            _links(run).had_one_not_applied = True
            signal = said.EffectRead(request_hash=effect.intent.request_hash, not_applied=not_applied)
            self._send(run, operation_id, signal)


ON_ROUTINE: dict[type[events.Event], Callable[[Signaller, Run, Any, bool], None]] = {
    events.Action: Signaller._on_action,
    events.ModelCall: Signaller._on_model_call,
    events.Progress: Signaller._on_progress,
    events.UserInput: Signaller._on_input,
}
"""All that `note` would do for an event that has changed no row."""


def _links(run: Run) -> Links:
    if run.links is None:
        run.links = Links(run.opened_at)
    return run.links
