"""What a run declares about itself, and what it can say while it lives. run.py adds its beginning and end."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from runvitals import events
from runvitals.client.calls import Call, Calls, Cancellable, RetryPolicy
from runvitals.client.channel import Reporter
from runvitals.client.containment import contained, log
from runvitals.client.values import Duration, Moment, as_id, as_name, as_number
from runvitals.client.waits import Lease
from runvitals.digests import BegunCall
from runvitals.events import Access
from runvitals.messages.usage import Usage, cost_of
from runvitals.refusals import BLOCKED
from runvitals.times import LATEST_TIME
from runvitals.verdicts import GUARD_NOTE_PREFIX

if TYPE_CHECKING:
    from runvitals.guard import Guard

OutcomeSource = Literal["destination", "checker", "human", "model"]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `Client.run`. docs/python.md describes each."""

    run_id: str | None
    task_class: str | None
    labels: Mapping[str, str] | None
    timeout_s: Duration | None
    deadline_at: Moment | None
    estimate_s: Duration | None
    margin_s: Duration | None
    max_steps: int | None
    max_tokens: int | None
    done_tool: str | None
    stop_policy_version: str | int | None
    trace_id: str | None
    parent_run_id: str | None
    outcome: Callable[[], object] | None
    expects_outcome: bool | None
    chain_id: str | None
    detached: bool | None
    budget_tokens: int | None
    budget_usd: float | None
    budget_steps: int | None
    guard: "Guard | None"


def report_unknown(options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        log.warning("runvitals: a run has no option %s; see runvitals.RunOptions", name)


def deadline_of(options: RunOptions, now: float) -> float:
    """In epoch seconds; infinite for a run with no deadline."""
    deadline = math.inf
    for name, start in (("timeout_s", now), ("deadline_at", 0.0)):
        given = options.get(name)
        number = as_number(given)
        if number is not None and start + number <= LATEST_TIME:
            deadline = min(deadline, start + number)
        elif given is not None and not (isinstance(given, float) and given == math.inf):
            log.warning("runvitals: the run's %s is left out: it is no time in seconds", name)
    return deadline


def start_fields(options: RunOptions) -> dict[str, Any]:
    labels, expects_outcome = options.get("labels"), options.get("expects_outcome")
    same_name = (
        *("task_class", "max_steps", "max_tokens", "done_tool", "stop_policy_version", "trace_id"),
        *("detached", "budget_tokens", "budget_usd", "budget_steps"),
    )
    return {name: options.get(name) for name in same_name} | {
        "labels": dict(labels) if isinstance(labels, Mapping) else labels,
        "estimated_remaining_s": options.get("estimate_s"),
        "cleanup_margin_s": options.get("margin_s"),
        "expects_outcome": options.get("outcome") is not None if expects_outcome is None else expects_outcome,
    }


class Reports(Cancellable):
    def __init__(self, reporter: Reporter) -> None:
        self.id = reporter.run_id
        self._reporter = reporter
        self._calls = Calls(reporter)
        self._approvals: list[Lease] = []

    def call(
        self,
        tool: str,
        arguments: object = None,
        *,
        batch: str | int | None = None,
        timeout_s: Duration | None = None,
        retry: RetryPolicy | None = None,
        access: Access | None = None,
        may_hold: bool = False,
    ) -> Call:
        """Report that a tool call begins. `arguments` is a value or JSON text; with none, no loop can show.

        For `timeout_s` the call explains the run's silence. Calls that overlap share a `batch` unasked.
        With `may_hold`, the caller promises to look at `call.held` before it runs the tool.
        """
        reporter, tool = self._reporter, tool if type(tool) is str else as_name(tool)
        begun = reporter.digester.begin(tool, arguments, at=reporter.now(), access=access)
        held = self._hold(begun) if may_hold else None
        call = Call(self._calls, begun, batch, None if held else retry)
        if held:
            call.held = held
            call.fail(held, error_class=BLOCKED)
        else:
            call._announce(timeout_s)
        return call

    def _hold(self, call: BegunCall) -> str | None:
        raise NotImplementedError

    def progress(self, evidence: object = None, *, estimate_s: Duration | None = None) -> None:
        """Report durable evidence of the task's state (as a digest), the time still needed, or both."""
        digest = self._reporter.digest(evidence)
        normalizer = digest and self._reporter.digester.normalizer
        self._reporter.emit(
            events.Progress, progress=digest, normalizer=normalizer, estimated_remaining_s=estimate_s
        )

    @contained
    def model_call(
        self,
        model: str | None = None,
        *,
        input_tokens: int | None = None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cache_write_1h_tokens: int | None = None,
        output_tokens: int | None = None,
        service_tier: str | None = None,
        cost_usd: float | None = None,
        provider: str | None = None,
        reply: object = None,
        error: BaseException | None = None,
        error_class: str | None = None,
    ) -> None:
        """Report that a model answered or failed. Input includes cached tokens, and output reasoning.

        `reply` is the answer's text if it called no tool; only its digest is sent. With no `cost_usd`, one
        is looked up.
        """
        usage = Usage(
            input_tokens,
            cached_tokens,
            cache_write_tokens,
            output_tokens,
            cost_usd,
            cache_write_1h_tokens,
            service_tier,
        )
        self._model_call(
            as_id(model),
            provider,
            usage,
            reply,
            error_class or (None if error is None else type(error).__name__),
        )

    def _model_call(
        self, model: str | None, provider: str | None, usage: Usage, reply: object, error_class: object
    ) -> None:
        cost: object = usage.cost_usd
        if cost is None and model:
            self._reporter.channel.needs_prices = True
            cost = partial(cost_of, usage._replace(output=usage.output or 0), model, provider)
        self._reporter.emit(
            events.ModelCall,
            model=model,
            input_tokens=usage.input,
            cached_tokens=usage.cached,
            output_tokens=usage.output,
            cost_usd=cost,
            reply=self._reporter.digester.reply(reply),
            error_class=error_class,
        )

    @contained
    def user_input(self, text: object = None, *, automatic: bool = False) -> None:
        """A person spoke, so a repeated call may be the answer to a repeated question.

        `automatic` marks a harness's own prompt, such as "continue". Only a digest of `text` is sent.
        """
        automatic = automatic or (isinstance(text, str) and text.startswith(GUARD_NOTE_PREFIX))
        self._reporter.emit(
            events.UserInput, automatic=automatic or None, signature=self._reporter.digester.user_input(text)
        )

    def approval(
        self,
        owner: str | None = None,
        *,
        timeout_s: Duration | None = None,
        resume_token: object = None,
        lease_id: str | None = None,
        batch: str | int | None = None,
    ) -> Lease:
        """Wait for a person. `resume_token` is whatever lets the run go on; only its digest is sent."""
        resume_ref = self._reporter.digest(resume_token)
        lease = Lease(
            self._reporter,
            lease_id,
            timeout_s,
            kind="approval",
            owner=owner,
            resume_ref=resume_ref,
            batch=batch,
        )
        self._approvals = [*(each for each in self._approvals if not each._released), lease]
        return lease

    def waiting(
        self,
        owner: str | None = None,
        *,
        timeout_s: Duration | None = None,
        lease_id: str | None = None,
        batch: str | int | None = None,
    ) -> Lease:
        """Wait for another system. Without an owner and a timeout the lease explains nothing."""
        return Lease(self._reporter, lease_id, timeout_s, kind="dependency", owner=owner, batch=batch)

    def release(self, lease_id: str) -> None:
        """Release a lease that was taken elsewhere."""
        self._reporter.emit(events.LeaseReleased, lease_id=lease_id)

    def cancel(self, target: Cancellable | str) -> None:
        """Report that a call, a child or something with this name was told to stop."""
        if isinstance(target, Cancellable):
            target._request_cancel(self._reporter)
        else:
            self._reporter.emit(events.CancelRequested, target=target)

    def acknowledge(self, target: str) -> None:
        """Report that it did stop. A call or a child does so itself."""
        self._reporter.emit(events.CancelAcknowledged, target=getattr(target, "id", target))

    @contained
    def outcome(self, verified: object, *, source: OutcomeSource = "checker", receipt: object = None) -> None:
        """Report whether the deliverable was found. The model's own word verifies nothing."""
        receipt_ref = self._reporter.digest(receipt)
        self._reporter.emit(events.Outcome, verified=bool(verified), source=source, receipt_ref=receipt_ref)
