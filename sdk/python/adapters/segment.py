"""One call into a framework. A run has several where an approval comes between."""

from collections import deque
from collections.abc import Container, Hashable
from typing import TypedDict, cast
from weakref import WeakKeyDictionary

from runvitals.adapters.reasons import cause_of_error, cause_of_reason
from runvitals.adapters.replies import Question, Reply, Request, Usage
from runvitals.client.call import Call
from runvitals.client.causes import StopCause, cause_of, mark_from_tool
from runvitals.client.channel import Channel
from runvitals.client.client import Client
from runvitals.client.guarded import GuardStop
from runvitals.client.process import unique_id
from runvitals.client.run import Run
from runvitals.client.run_options import RunOptions
from runvitals.client.values import Duration
from runvitals.refusals import BLOCKED, UNKNOWN_TOOL

# One lease, with one name, stands for all that a pause waits on. So any process can release it.
_APPROVAL = "approval"
_prompted_children: WeakKeyDictionary[Channel, deque[str]] = WeakKeyDictionary()


class AdapterOptions(RunOptions, total=False):
    """Those of `Client.run`, who answers an approval, and how long it or another pause may last."""

    approver: str | None
    approval_timeout_s: Duration | None
    pause_timeout_s: Duration | None


class Ending(TypedDict, total=False):
    """The arguments of `Run.stop`."""

    cause: StopCause | None
    detail: str | None
    steps: int | None
    last_tools: list[str] | None


class Segment:
    """Calls are held under a key of the adapter's own, since a framework's call ids repeat."""

    def __init__(self, run: Run, options: AdapterOptions, *, is_sub_agent: bool = False) -> None:
        self.run = run
        self.calls: dict[Hashable, Call] = {}
        self.requests: dict[str, Request] = {}
        self.bound: Ending | None = None
        """A limit that was reached, where the framework returns as if all were well."""
        self._options = options
        self._is_sub_agent = is_sub_agent
        self._batch: str | None = None
        self._begun_ids: set[str | None] = set()
        self._retries: set[Hashable] = set()
        self._last_tools: dict[str, None] = {}
        self._known_tools: set[str] = set()
        self._question = Question()

    @classmethod
    def start(
        cls, client: Client, agent: str | None, options: AdapterOptions, *, is_sub_agent: bool = False
    ) -> "Segment":
        own = AdapterOptions.__optional_keys__ - RunOptions.__optional_keys__
        run_options = cast(RunOptions, {name: value for name, value in options.items() if name not in own})
        return cls(client.run(agent, **run_options), options, is_sub_agent=is_sub_agent)

    def sub_agent(self, agent: str | None) -> "Segment":
        return Segment(self.run.child(agent, labels=self._options.get("labels")), {}, is_sub_agent=True)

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

    def note_reply(self, reply: Reply) -> None:
        text = None
        if not reply.requests:
            asked = reply.question._replace(content=self.run._reporter.digester.reply(reply.question.content))
            text, self._question = None if asked.is_new_after(self._question) else reply.text, asked
        self.run.model_call(reply=text, **reply.usage)
        self.requests = dict(reply.requests)
        self._batch = unique_id()
        self._begun_ids = set()
        cause = cause_of_reason(reply.reason)
        self.bound = Ending(cause=cause, detail=reply.reason) if cause else None
        if reply.requests:
            self._last_tools = {}

    def note_model_error(self, error: BaseException, usage: Usage) -> None:
        self.bound = None
        if isinstance(error, Exception) and not isinstance(error, GuardStop):
            # A call that was billed has answered, though the framework raises if the answer is cut off.
            self.run.model_call(error=None if usage.get("output_tokens") else error, **usage)

    def begin(
        self, key: Hashable, request: Request, call_id: str | None = None, timeout_s: float | None = None
    ) -> None:
        if call_id in self._begun_ids:
            self._retries.add(key)
        elif self.requests.pop(call_id or "", None):
            self._begun_ids.add(call_id)
        batch = self._batch if call_id in self._begun_ids else None
        self._last_tools[request.tool] = None
        self._known_tools.add(request.tool)
        self.calls[key] = self.run.call(request.tool, request.arguments, batch=batch, timeout_s=timeout_s)

    def finish(self, key: Hashable, result: object) -> None:
        if call := self.calls.pop(key, None):
            call.finish(result)

    def fail(self, key: Hashable, error: BaseException | str, error_class: str | None = None) -> None:
        if key in self._retries and isinstance(error, Exception):
            # The model asked once. The framework's further attempts are no steps, and so no loop.
            mark_from_tool(error)
            self.abandon(key)
        elif call := self.calls.pop(key, None):
            call.fail(error, error_class=error_class)

    def abandon(self, key: Hashable) -> None:
        if call := self.calls.pop(key, None):
            call.abandon()

    def begin_unseen(self, call_id: str, answer: object, offered: Container[str]) -> bool:
        """The model is being shown an answer. Returns whether no hook had told of its call, begun now.

        Such are calls that were invalid or blocked, and a model can loop on those too. One of a tool that
        does not exist is ended here, under a fixed name: a name that the model made up is content.
        """
        request = self.requests.get(call_id)
        if request is None:
            return False
        if request.tool in offered or request.tool in self._known_tools:
            self.begin(call_id, request, call_id)
            return True
        self.begin(call_id, Request(UNKNOWN_TOOL, list(request)), call_id)
        self.fail(call_id, str(answer), BLOCKED)
        return False

    def ending(self) -> Ending:
        """How it ended, given that the framework returned a result."""
        if self.bound:
            return self.bound
        if self._options.get("done_tool") in self._last_tools:
            return Ending(cause="done_tool", last_tools=list(self._last_tools))
        return Ending(cause="natural")

    def stop_on(self, error: BaseException) -> None:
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


def ending_of(error: BaseException) -> Ending | None:
    """For a limit or a refusal. What a tool's error says is no sign of either."""
    if isinstance(error, GuardStop):
        return Ending(cause="stop_condition", detail=error.detail)
    name = type(error).__name__
    is_a_tools = cause_of(error, False) == "tool_error"
    cause = cause_of_error(name, "" if is_a_tools else f"{getattr(error, 'code', '')} {error}")
    return Ending(cause=cause, detail=name) if cause else None
