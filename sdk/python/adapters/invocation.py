"""One call into a framework. A run has several where an approval comes between."""

from collections import deque
from collections.abc import Collection, Hashable, Iterable
from typing import cast
from weakref import WeakKeyDictionary

from runvitals.client.calls import Call, mark_from_tool
from runvitals.client.channel import Channel, unique_id
from runvitals.client.client import Client
from runvitals.client.reports import RunOptions
from runvitals.client.run import GuardStop, Run, StopDetails, cause_of
from runvitals.client.values import Duration, as_id
from runvitals.digests import access_of
from runvitals.messages import parts
from runvitals.messages.parts import Answer, CallId, Question, Result
from runvitals.messages.reasons import StopCause, cause_of_error, cause_of_reason
from runvitals.messages.usage import Usage
from runvitals.refusals import BLOCKED, UNKNOWN_TOOL

# One lease, with one name, stands for all that a pause waits on. So any process can release it.
_APPROVAL = "approval"
_prompted_children: WeakKeyDictionary[Channel, deque[str]] = WeakKeyDictionary()


class AdapterOptions(RunOptions, total=False):
    """Those of `Client.run`, who answers an approval, and how long it or another pause may last."""

    approver: str | None
    approval_timeout_s: Duration | None
    pause_timeout_s: Duration | None


class Ending(StopDetails, total=False):
    """The arguments of `Run.stop`."""

    cause: StopCause | None


class Invocation:
    """Calls are held under a key of the adapter's own, since a framework's call ids repeat."""

    def __init__(self, run: Run, options: AdapterOptions, *, is_sub_agent: bool = False) -> None:
        self.run = run
        self.calls: dict[Hashable, Call] = {}
        self.requests: dict[CallId, parts.Call] = {}
        """The latest answer's calls that have not begun."""
        self.bound: Ending | None = None
        """A limit that was reached, where the framework returns as if all were well."""
        self._options = options
        self._is_sub_agent = is_sub_agent
        self._batch: str | None = None
        self._begun_ids: set[CallId] = set()
        self._retries: set[Hashable] = set()
        self._last_tools: dict[str, None] = {}
        self._known_tools: set[str] = set()
        self._question = Question()

    def child_run(self, agent: str | None) -> Run:
        return self.run.child(agent, labels=self._options.get("labels"))

    def release_approval(self) -> None:
        self.run.release(_APPROVAL)

    def note_input(self, text: object, automatic: bool = False) -> None:
        """A child's first prompt is its parent's. A later one is a turn of a chat that some run wraps."""
        run = self.run
        if run._parent or self._options.get("parent_run_id") or self._options.get("detached"):
            prompted = _prompted_children.setdefault(run._reporter.channel, deque(maxlen=4096))
            if run.id not in prompted:
                prompted.append(run.id)
                automatic = True
        run.user_input(text, automatic=automatic)

    def note_answer(self, answer: Answer, calls: Iterable[parts.Call], question: Question) -> None:
        self.requests = {call.id: call for call in calls}
        reply = None
        if self.requests:
            self._last_tools = {}
        else:
            asked = question._replace(content=self.run._reporter.digester.reply(question.content))
            reply, self._question = None if asked.is_new_after(self._question) else answer.text, asked
        self.note_cost(answer, reply)
        self._batch = unique_id()
        self._begun_ids = set()
        cause = cause_of_reason(answer.stop_reason)
        self.bound = Ending(cause=cause, detail=str(answer.stop_reason)) if cause else None

    def note_cost(self, answer: Answer, reply: str | None = None) -> None:
        usage = answer.usage or Usage()
        usage = usage._replace(cached=usage.cached or None)
        self.run._model_call(as_id(answer.model), as_id(answer.provider), usage, reply, answer.error_class)

    def note_model_error(self, error: BaseException, answer: Answer) -> None:
        self.bound = None
        if isinstance(error, Exception) and not isinstance(error, GuardStop):
            # A call that was billed has answered, though the framework raises if the answer is cut off.
            was_billed = answer.usage and answer.usage.output
            self.note_cost(answer if was_billed else answer._replace(error_class=type(error).__name__))

    def begin(
        self,
        key: Hashable,
        request: parts.Call,
        timeout_s: float | None = None,
        annotations: object = None,
        *,
        may_hold: bool = False,
        is_an_agent: bool = False,
    ) -> str | None:
        """Returns the result for the model, if a guard holds the call. `annotations` are MCP's.

        Decorated functions add to the call, but for those of an agent that no hook sees.
        """
        if request.id in self._begun_ids:
            self._retries.add(key)
        elif self.requests.pop(request.id, None):
            self._begun_ids.add(request.id)
        batch = self._batch if request.id in self._begun_ids else None
        self._last_tools[request.tool] = None
        self._known_tools.add(request.tool)
        run = self.run
        access = run._reporter.channel.declared_access.get((run._agent, request.tool)) or access_of(
            annotations
        )
        call = run.call(
            request.tool,
            request.arguments,
            batch=batch,
            timeout_s=timeout_s,
            access=access,
            may_hold=may_hold,
        )
        if not call.held:
            self.calls[key] = call
            if not is_an_agent:
                run._calls.of_a_framework[call.id] = call
        return call.held

    def finish(self, key: Hashable, result: object, error: bool | str | None = None) -> None:
        """`error` is a flag or an error class."""
        if call := self.calls.pop(key, None):
            if error:
                call.fail(str(result), error_class=error if isinstance(error, str) else None)
            else:
                call.finish(result)

    def fail(self, key: Hashable, error: BaseException | str) -> None:
        if key in self._retries and isinstance(error, Exception):
            # The model asked once. The framework's further attempts are no steps, and so no loop.
            mark_from_tool(error)
            self.abandon(key)
        elif call := self.calls.pop(key, None):
            call.fail(error)

    def abandon(self, key: Hashable) -> None:
        if call := self.calls.pop(key, None):
            call.abandon()

    def note_shown(self, result: Result, offered: Collection[str]) -> None:
        """The model is being shown a result. If no hook had told of its call, that is reported now.

        Such are calls that were invalid or blocked, and a model can loop on those too. A tool that is not
        known to exist gets a fixed name, since a name that the model made up is content.
        """
        if (request := self.requests.get(result.id)) is None:
            return
        error = result.error
        if request.tool not in offered and request.tool not in self._known_tools:
            request = parts.Call(request.id, UNKNOWN_TOOL, [request.tool, request.arguments])
            error = BLOCKED if offered or error else None
        self.begin(result.id, request)
        self.finish(result.id, result.content, error)

    def ending(self) -> Ending:
        """How it ended, given that the framework returned a result."""
        if self.bound:
            return self.bound
        if self._options.get("done_tool") in self._last_tools:
            return Ending(cause="done_tool", last_tools=list(self._last_tools))
        return Ending(cause="natural")

    def stop_on(self, error: BaseException) -> None:
        for key in () if isinstance(error, Exception) else list(self.calls):
            self.fail(key, error)  # Frameworks do not tell of the calls that a cancellation cuts off.
        if ending := ending_of(error):
            self.run.stop(**ending)
        elif self.bound and cause_of(error, False) == "model_error":
            self.run.stop(**self.bound)  # Such as a parser's failure on a refusal, or on half an answer.
        else:
            self.run.stop_on(error)

    def pause(self, resume_token: object, *, may_be_no_approval: bool = False) -> None:
        for key in list(self.calls):
            self.abandon(key)
        if self._is_sub_agent:
            # Its parent holds the lease, and a second one would tell the approver twice.
            self.run.stop(None, detail="interrupted")
            return
        if may_be_no_approval and (timeout_s := self._options.get("pause_timeout_s")) is not None:
            self.run.waiting("its caller", timeout_s=timeout_s, lease_id=_APPROVAL)
            self.run._set_living(False)  # Heartbeats would hide that nobody came back to it.
            return
        self.run.approval(
            self._options.get("approver"),
            timeout_s=self._options.get("approval_timeout_s"),
            resume_token=resume_token,
            lease_id=_APPROVAL,
        )
        self.run.stop("approval")


def start_run(client: Client, agent: str | None, options: AdapterOptions) -> Run:
    own = AdapterOptions.__optional_keys__ - RunOptions.__optional_keys__
    return client.run(
        agent, **cast(RunOptions, {key: value for key, value in options.items() if key not in own})
    )


def ending_of(error: BaseException) -> Ending | None:
    """For a limit or a refusal. What a tool's error says is no sign of either."""
    if isinstance(error, GuardStop):
        return Ending(cause="stop_condition", detail=error.detail)
    name = type(error).__name__
    is_a_tools = cause_of(error, False) == "tool_error"
    cause = cause_of_error(name, "" if is_a_tools else f"{getattr(error, 'code', '')} {error}")
    return Ending(cause=cause, detail=name) if cause else None
