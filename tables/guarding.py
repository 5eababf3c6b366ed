"""When a guard nudges the model, holds a call or ends the run. Every guard decides here."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from runvitals.events import (
    ORDER_LAPSES_S,
    Access,
    Action,
    Event,
    GuardActed,
    ModelCall,
    Order,
    RunStarted,
    RunStopped,
    UserInput,
)
from runvitals.tables.checks import Status, inferred, loop
from runvitals.tables.loop.window import Stale
from runvitals.tables.run import Run
from runvitals.verdicts import GUARD_NOTE_PREFIX, needs_a_person

MAX_NUDGES = 2
STEPS_BETWEEN_NUDGES = 2

# Seven clicks on "next month", a quick poller, and a long answer in parts look just like these.
_MAY_BE_WORK = ("stuck_loop:acknowledged", "stuck_loop:natural_restarts", "stuck_loop:talk")
# A tool's name comes from whoever serves the tool, so only a plain one is repeated to the model.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_ADVICE = "Doing it again will not help. Change your approach, or stop and say what is blocking you."
_WHY_STOPPED = {
    "stuck_loop": "it kept repeating itself",
    "over_budget": "it is over its budget",
    "ordered": "a person ordered it",
}
_NOT_MADE = f"{GUARD_NOTE_PREFIX} This call was not made. The same call"
HOLD_TEXTS = {
    "unsafe_retry": f"{_NOT_MADE} got no answer earlier, so it may already have happened. "
    "Look first whether it did, or ask a person.",
    "duplicate_effect": f"{_NOT_MADE} succeeded earlier, so it has already happened. "
    "Ask a person before you do it again.",
}
_REMEMBERED_ORDERS = 64


class Permission(Struct, frozen=True, kw_only=True):
    """What the agent's owner allows."""

    nudge: bool = True
    stop_after: int | None = None
    """Steps without recovery, counted from when the model could first have been told."""
    stop_over_budget: bool = False
    shadow: bool = False
    hold: bool = False
    remote: bool = False
    """It obeys orders."""


class Decision(Struct, frozen=True, kw_only=True):
    """In `shadow` it is only reported, and nothing is done."""

    run_id: str
    action: Literal["nudge", "stop", "hold"]
    verdict: str
    text: str
    """The note for the model, a held call's result, or why the run ends."""
    shadow: bool
    order: str | None = None
    """The id of the order that it carries out."""

    @property
    def detail(self) -> str:
        """Of the `run_stopped`, whose cause is `stop_condition`."""
        return f"guard:{self.verdict}"

    def event(self, ts: float) -> GuardActed:
        return GuardActed(
            run_id=self.run_id,
            ts=ts,
            action=self.action,
            verdict=self.verdict,
            shadow=self.shadow or None,
            order_id=self.order,
        )


class GuardState(Struct, array_like=True, gc=False):
    """What a guard keeps of one run. Fields are stored by position: add new ones last, with a default."""

    steps: int = 0
    """Tool calls, and replies that called no tool."""
    loop_seen_at: int | None = None
    nudges: int = 0
    nudged_at: int = 0
    stopped: bool = False
    budget_waived: bool = False
    run_ended: bool = False
    last_turn: tuple[int | None, int] | None = None
    """Its `loop_seen_at` and `nudges`, until it is known whether a person began this one."""
    last_step_repeats: bool = True
    """False for a call with no digest to judge it by, and for a reply that is new."""
    orders: list[Order] = []
    """Those that wait to be carried out."""
    known_orders: list[str] = []

    def receive(self, order: Order) -> None:
        """A server repeats an order until it hears that it was carried out."""
        if order.order_id not in self.known_orders:
            self.known_orders = [*self.known_orders, order.order_id][-_REMEMBERED_ORDERS:]
            self.orders.append(order)

    def note(self, event: Event, run: Run) -> None:
        """Call it after the fold has applied each event."""
        if type(event) is Action or (type(event) is ModelCall and event.reply):
            self.steps += 1
            self.last_step_repeats = _may_repeat(event, run)
            if run.loop.verdict == "working":
                self.loop_seen_at = None
        elif type(event) is UserInput:
            window = run.task.window  # The fold empties it for a person's input, and for no other.
            if not (event.automatic or window.steps or window.replies) and self.loop_seen_at is not None:
                self.loop_seen_at = self.nudged_at = self.steps
        elif type(event) is RunStopped:
            self.run_ended = run.task.stop.final is not None
            if self.run_ended:  # They were not meant for its next task.
                self.orders = []
        elif type(event) is RunStarted and self.run_ended and run.task.stop.final is None:
            self.last_turn, self.loop_seen_at, self.nudges = (self.loop_seen_at, self.nudges), None, 0
            self.stopped = self.budget_waived = self.run_ended = False
        # Or a harness could keep a loop going for ever, with a nudge at each lap.
        if self.last_turn is not None and type(event) in (UserInput, Action, ModelCall):
            if run.loop.verdict == "stuck_loop":
                self.loop_seen_at, self.nudges = self.last_turn
            self.last_turn = None

    def decide(self, run: Run, permission: Permission, can_speak: bool = True) -> Decision | None:
        """Call it when the model is about to be asked. Each decision is returned once.

        Without `can_speak`, no note can reach the model.
        """
        if self.stopped or run.task.stop.final is not None:
            return None
        if self.orders and (ordered := self._obey(run, permission, can_speak)):
            return ordered
        over_budget = (
            permission.stop_over_budget and not self.budget_waived and _stands(run.spend, "over_budget")
        )
        if over_budget and not _is_amid_an_effect(run):
            return self._stop(run, "over_budget", permission)
        if not _stands(run.loop, "stuck_loop"):
            return None
        if self.last_turn is not None:
            (self.loop_seen_at, self.nudges), self.last_turn = self.last_turn, None
        is_fresh = self.loop_seen_at is None
        if self.loop_seen_at is None:
            self.loop_seen_at = self.steps
        if run.task.window.new_results_in_a_row or not self.last_step_repeats:  # It may be getting out.
            return None
        is_spent = (
            permission.stop_after is not None and self.steps - self.loop_seen_at >= permission.stop_after
        )
        if is_spent and not _may_be_work(run) and not _is_amid_an_effect(run):
            return self._stop(run, "stuck_loop", permission)
        is_due = is_fresh or not self.nudges or self.steps - self.nudged_at >= STEPS_BETWEEN_NUDGES
        if not (permission.nudge and can_speak and is_due and self.nudges < MAX_NUDGES):
            return None
        self.nudges, self.nudged_at = self.nudges + 1, self.steps
        text = f"{GUARD_NOTE_PREFIX} {_what_repeats(run)} {_ADVICE}"
        return Decision(
            run_id=run.run_id, action="nudge", verdict="stuck_loop", text=text, shadow=permission.shadow
        )

    def overrule(self, stop: Decision) -> None:
        """The owner refused a stop. A loop gets its steps afresh, and a budget is not raised again."""
        self.stopped = False
        if stop.verdict == "over_budget":
            self.budget_waived = True
        elif stop.verdict == "stuck_loop":
            self.loop_seen_at = self.steps

    def _obey(self, run: Run, permission: Permission, can_speak: bool) -> Decision | None:
        """A stop goes first. Each model call takes one note."""
        self.orders = [order for order in self.orders if run.clock.now < order.ts + ORDER_LAPSES_S]
        order = min(self.orders, key=lambda order: order.action != "stop", default=None)
        if not order or not permission.remote or permission.shadow or _is_amid_an_effect(run):
            return None
        if order.action == "stop":
            decision = self._stop(run, "ordered", permission)
        elif can_speak:
            text = f"{GUARD_NOTE_PREFIX} A person who watches this run says: {order.note or ''}"
            decision = Decision(run_id=run.run_id, action="nudge", verdict="ordered", text=text, shadow=False)
        else:
            return None
        self.orders.remove(order)
        return replace(decision, order=order.order_id)

    def _stop(self, run: Run, verdict: str, permission: Permission) -> Decision:
        self.stopped = True
        text = f"{GUARD_NOTE_PREFIX} The guard ended this run, because {_WHY_STOPPED[verdict]}."
        return Decision(
            run_id=run.run_id, action="stop", verdict=verdict, text=text, shadow=permission.shadow
        )


def hold(
    run: Run, permission: Permission, tool: str, signature: str | None, access: Access | None = None
) -> Decision | None:
    """Call it before a call is reported or runs. A name alone is too weak a sign to hold a duplicate."""
    repeat = inferred.would_repeat(run, tool, signature, access) if permission.hold and signature else None
    if repeat is None or (repeat.verdict == "duplicate_effect" and repeat.by_name):
        return None
    text = HOLD_TEXTS[repeat.verdict]
    return Decision(
        run_id=run.run_id, action="hold", verdict=repeat.verdict, text=text, shadow=permission.shadow
    )


def _may_repeat(step: Action | ModelCall, run: Run) -> bool:
    if type(step) is Action:
        return bool(step.signature and (step.result or step.error_class or step.progress))
    return run.loop.row == "stuck_loop:talk" or run.task.window.last_reply_repeats()


def _may_be_work(run: Run) -> bool:
    """So may varied calls of which none came twice with one answer, such as a batch of lookups."""
    found = run.task.window.loop
    return (isinstance(found, Stale) and not found.has_repeated_call) or run.loop.row in _MAY_BE_WORK


def _stands(status: Status, verdict: str) -> bool:
    """A policy that makes a verdict no alarm also keeps the guard from acting on it."""
    return status.verdict == verdict and needs_a_person(status.severity)


def _is_amid_an_effect(run: Run) -> bool:
    """From its intent until it is settled, or until its doubt is overdue and so a person's to settle."""
    return bool(inferred.adds_in_flight(run)) or any(
        effect.status.row in ("pending", "indeterminate")
        or (effect.status.row == "unsafe_retry" and effect.transport is None)
        for effect in run.effects.entries.values()
        if effect.intent is not None
    )


def _what_repeats(run: Run) -> str:
    evidence = loop.explain(run, run.loop.row or "").evidence
    tools = dict.fromkeys(evidence.get("tools") or [evidence.get("tool") or ""])
    names = f" ({', '.join(tools)})" if all(map(_PLAIN_NAME.fullmatch, tools)) else ""
    match evidence.get("rule"):
        case "cycle":
            return f"You are repeating the same tool calls{names}, and they bring nothing new."
        case "reply":
            return "You are giving the same reply again and again."
        case "talk":
            return "You keep answering in words, and no longer call any tool."
        case "restart":
            return "This task has been started several times, and has got no further."
    return f"Your recent tool calls{names} keep bringing back answers that you have already had."
