"""What a run did, as the API shows it: the fold's story of its stored events."""

import logging
from bisect import bisect_left
from copy import copy
from operator import attrgetter
from string import ascii_uppercase
from typing import Any

from msgspec.structs import replace

from runvitals.events import Action, EffectIntent, EffectTransport, Lease, LeaseReleased, Order, Resolution
from runvitals.streams.log import Arrival
from runvitals.streams.storage.store import Store
from runvitals.tables.policy import Policy
from runvitals.tables.run import Run
from runvitals.tables.story import EffectEvent, Moment, Story, ToldLoop, findings, loop_so_far
from runvitals.times import format_time
from runvitals.verdicts import needs_a_person

MAX_EVENTS = 50_000
"""Of one run, when it is opened."""
MAX_STEPS = 200
MAX_GUARD_ACTS = 50
MAX_RECEIPTS = 200
MAX_ENTRIES_OF_AN_EFFECT = 100
_BATCH = 1000
_ORDER_STATES = {"pending": "asked", "acknowledged": "done"}

Described = dict[str, Any]

log = logging.getLogger(__name__)


class Activity:
    def __init__(self, run_id: str, policy: Policy) -> None:
        self.run_id, self.policy, self.story = run_id, policy, Story(policy)
        self.first: dict[int, Arrival] = {}
        """By its position."""
        self.last_event_at: float | None = None
        self.events = self._position = self._task = 0
        self._unread: list[int] = []
        self._steps: list[Moment] = []
        self._step_positions: list[int] = []
        self._leases: dict[str, Described] = {}
        self._orders: dict[str, Order] = {}
        self._effects: dict[str, list[Described]] = {}

    def read_on(self, store: Store) -> bool:
        """Takes a batch, so that a long run does not hold up other readers. Returns whether there is more."""
        unread = self._unread or store.event_positions(self.run_id, self._position, MAX_EVENTS)
        for position, arrival in store.arrivals_at(unread[:_BATCH]).items():
            self.first = self.first or {position: arrival}
            self._position, self.events = position, self.events + 1
            try:
                self._note(self.story.feed(*arrival))
            except Exception:  # the run was closed for it, and people will want to see what came before
                log.debug("the view passes over an event of %r", self.run_id, exc_info=True)
        self._unread = unread[_BATCH:]
        return bool(self._unread)

    def _note(self, moment: Moment) -> None:
        event = moment.event
        if isinstance(event, Order):
            self._orders.setdefault(event.order_id, event)
        if isinstance(event, Resolution | Order) or moment.resent:
            return
        self.last_event_at, self._task = moment.observed_at, moment.task
        if isinstance(event, Action):
            self._steps.append(moment)
            self._step_positions.append(self._position)
        elif isinstance(event, EffectEvent):
            history = self._effects.setdefault(event.operation_id, [])
            history.append(_effect_entry(event) | {"of_attempt": moment.attempt, "ignored": moment.ignored})
            del history[:-MAX_ENTRIES_OF_AN_EFFECT]
        elif isinstance(event, LeaseReleased) and event.lease_id in self._leases:
            self._leases[event.lease_id]["state"] = "released"
        elif isinstance(event, Lease):
            lease = self._leases.get(event.lease_id)
            if lease is None or lease["state"] == "released":
                lease = {"taken_at": when(event.ts), "renewals": -1}
            terms = _lease_terms(event.lease_id, event, bool(event.resume_ref), "ended")
            self._leases[event.lease_id] = lease | terms | {"renewals": lease["renewals"] + 1}

    def timeline(self, run: Run, missed: int, before: float) -> Described:
        """`run` is the fold's own state, which had counted `missed` steps when this story began."""
        story, present = copy(self.story), loop_so_far(run)
        story.loops = [_shifted(loop, missed) if loop.task == self._task else loop for loop in story.loops]
        if present:
            story.loops = [loop for loop in story.loops if loop.is_over] + [
                ToldLoop(self._task, None, present)
            ]
        end = bisect_left(self._step_positions, before)
        shown = range(max(0, end - MAX_STEPS), end)
        state = "over" if not present else "stands" if run.task.stop.final is None else "ended"
        loops = story.loops
        return {
            "steps": [self._step(place, story, missed) for place in shown],
            "older_steps": self._step_positions[shown.start] if shown.start else None,
            "loop": loops[-1].figures | {"state": state, "earlier": len(loops) - 1} if loops else None,
            "guard": [
                {name: getattr(act.event, name) for name in ("action", "verdict")}
                | {"at": when(act.event.ts), "step": act.step + missed}
                | {"shadow": bool(act.event.shadow), "recovered": act.recovered}
                for act in story.guard_acts[-MAX_GUARD_ACTS:]
            ],
        }

    def _step(self, place: int, story: Story, missed: int) -> Described:
        moment = self._steps[place]
        action: Any = moment.event
        shift = missed if moment.task == self._task else 0
        lap, first = story.lap_of(moment.task, moment.step + shift) or (None, None)
        basis = next((name for name in ("progress", "result", "error_class") if getattr(action, name)), None)
        copied = ("tool", "signature", "error_class", "attempt", "batch")
        return {name: getattr(action, name) for name in copied} | {
            "position": self._step_positions[place],
            "task": moment.task,
            "step": moment.step + shift,
            "at": when(action.ts),
            "basis": basis,
            "evidence": basis and getattr(action, basis),
            "is_new": moment.is_new,
            "lap": lap,
            "loop": first,
            "letter": first and self._letter(moment, first - shift),
        }

    def _letter(self, moment: Moment, first_step: int) -> str | None:
        """By where its call first comes in the cycle, so that it holds still while the loop goes on."""
        start = bisect_left(self._steps, (moment.task, first_step), key=attrgetter("task", "step"))
        call_of, calls = attrgetter("event.tool", "event.signature"), set[object]()
        for earlier in self._steps[start : start + MAX_STEPS]:
            if call_of(earlier) == call_of(moment):
                return ascii_uppercase[len(calls) % len(ascii_uppercase)]
            calls.add(call_of(earlier))
        return None

    def receipts(self, run: Run) -> Described:
        """The events that led to where the fold says that each lease and effect stands."""
        held, leases = run.task.leases.held, dict(self._leases)
        for name, lease in held.items():
            terms = _lease_terms(name, lease, lease.can_resume, lease.flaw or "held")
            leases[name] = leases.get(name, {"taken_at": None, "renewals": 0}) | terms
        lease_trouble = dict.fromkeys(leases, 0) | {name: 1 + bool(one.flaw) for name, one in held.items()}
        present = findings(run)
        standing = {subject: one for (check, subject), one in present.items() if check == "effect"}
        effect_trouble: dict[Any, int] = dict.fromkeys(self._effects, 0)
        effect_trouble |= {name: needs_a_person(one.severity) for name, one in standing.items()}
        effects = [
            {
                "operation_id": name,
                "inferred": bool(getattr(run.effects.entries.get(name), "inferred", None)),
                "history": list(self._effects.get(name, ())),
            }
            | {field: getattr(standing.get(name), field, None) for field in ("verdict", "severity", "reason")}
            for name in _trouble_first(effect_trouble)
        ]
        return {
            "leases": [leases[name] for name in _trouble_first(lease_trouble)],
            "total_leases": len(leases),
            "effects": effects,
            "total_effects": len(effect_trouble),
            "orders": [
                {"id": name, "kind": order.action, "by": order.by, "note": order.note, "at": when(order.ts)}
                | {
                    "state": _ORDER_STATES.get(
                        getattr(present.get(("cancel", name)), "verdict", "acknowledged"), "unacknowledged"
                    )
                }
                for name, order in list(self._orders.items())[-MAX_GUARD_ACTS:]
            ],
        }


def when(ts: float | None) -> str | None:
    """None for a run with no clock."""
    return format_time(ts) if ts else None


def _shifted(loop: ToldLoop, by: int) -> ToldLoop:
    steps = {name: loop.figures[name] + by for name in ("first_step", "last_step") if name in loop.figures}
    return replace(loop, figures=loop.figures | steps)


def _trouble_first(trouble: dict[str, int]) -> list[str]:
    """Chooses the most troubled and then the latest, and keeps them in their order."""
    chosen = set(sorted(trouble, key=trouble.__getitem__)[-MAX_RECEIPTS:])
    return [name for name in trouble if name in chosen]


def _lease_terms(lease_id: str, lease: Any, can_resume: bool, state: str) -> Described:
    """`state` is `held`, `released`, `ended` by the run's stop, or the flaw that makes it invalid."""
    terms = {"lease_id": lease_id, "kind": lease.kind, "owner": lease.owner}
    return terms | {"expires_at": when(lease.expires_at), "can_resume": can_resume, "state": state}


def _effect_entry(event: EffectEvent) -> Described:
    if isinstance(event, EffectIntent):
        kind, fields = "intent", ["attempt", "request_hash", "idempotency_key", "repeat_safe"]
    elif isinstance(event, EffectTransport):
        kind, fields = "transport", ["status", "receipt_hash"]
    else:
        kind, fields = "probe", ["matches", "authoritative", "method"]
    return {"kind": kind, "at": when(event.ts)} | {name: getattr(event, name) for name in fields}
