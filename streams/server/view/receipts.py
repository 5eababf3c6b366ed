"""A run's leases and effects: where the fold says that each stands, and the events that led there."""

from collections.abc import Mapping
from typing import Any

from runvitals.events import EffectIntent, EffectProbe, EffectTransport, Lease, LeaseReleased
from runvitals.streams.server.view.state import when
from runvitals.tables.checks.effect import Effect
from runvitals.tables.run import Run
from runvitals.verdicts import needs_a_person

MAX_SHOWN = 200
MAX_ENTRIES_OF_AN_EFFECT = 100

EffectEvent = EffectIntent | EffectTransport | EffectProbe
Described = dict[str, Any]


class Receipts:
    def __init__(self) -> None:
        self._leases: dict[str, Described] = {}
        self._effects: dict[str, list[Described]] = {}

    def note_lease(self, event: Lease | LeaseReleased) -> None:
        earlier = self._leases.get(event.lease_id)
        if isinstance(event, LeaseReleased):
            if earlier:
                earlier["state"] = "released"
            return
        renewed = earlier if earlier and earlier["state"] != "released" else None
        self._leases[event.lease_id] = {
            "lease_id": event.lease_id,
            "kind": event.kind,
            "owner": event.owner,
            "taken_at": renewed["taken_at"] if renewed else when(event.ts),
            "expires_at": when(event.expires_at),
            "renewals": renewed["renewals"] + 1 if renewed else 0,
            "can_resume": bool(event.resume_ref),
            "state": "ended",
        }

    def note_effect(self, event: EffectEvent, before: Effect, after: Effect) -> None:
        entry = {"at": when(event.ts), "of_attempt": after.attempts, **_entry(event)}
        history = self._effects.setdefault(event.operation_id, [])
        history.append(entry | {"ignored": _why_ignored(event, before, after)})
        del history[:-MAX_ENTRIES_OF_AN_EFFECT]

    def leases(self, run: Run) -> Described:
        """`state` is `held`, `released`, `ended` by the run's stop, or the flaw that makes it invalid."""
        held, leases = run.task.leases.held, dict(self._leases)
        for lease_id, lease in held.items():
            leases[lease_id] = leases.get(lease_id, {"taken_at": None, "renewals": 0}) | {
                "lease_id": lease_id,
                "kind": lease.kind,
                "owner": lease.owner,
                "expires_at": when(lease.expires_at),
                "can_resume": lease.can_resume,
                "state": lease.flaw or "held",
            }
        shown = _trouble_first(
            {name: (name in held) + bool(name in held and held[name].flaw) for name in leases}
        )
        return {"leases": [leases[name] for name in shown], "total_leases": len(leases)}

    def effects(self, run: Run, standing: Mapping[tuple[str, str | None], Described]) -> Described:
        entries = run.effects.entries
        trouble = {name: needs_a_person(effect.status.severity) for name, effect in entries.items()}
        names = dict.fromkeys(self._effects, False) | trouble
        unknown = {"verdict": None, "severity": None, "reason": None}
        effects = [
            {"operation_id": name, "history": list(self._effects.get(name, ()))}
            | standing.get(("effect", name), unknown)
            for name in _trouble_first(names)
        ]
        return {"effects": effects, "total_effects": len(names)}


def _trouble_first(trouble: Mapping[str, int]) -> list[str]:
    """Chooses the most troubled and then the latest, and keeps them in their order."""
    chosen = set(sorted(trouble, key=trouble.__getitem__)[-MAX_SHOWN:])
    return [name for name in trouble if name in chosen]


def _why_ignored(event: EffectEvent, before: Effect, after: Effect) -> str | None:
    if isinstance(event, EffectIntent):
        return "repeat" if after.attempts == before.attempts else None
    claimed = event.receipt_hash if isinstance(event, EffectTransport) else event.request_hash
    if claimed and after.intent and claimed != after.intent.request_hash:
        return "other_request"
    if isinstance(event, EffectProbe) and after.probe is before.probe:
        return "out_of_date" if event.matches or event.authoritative else "not_authoritative"
    return None


def _entry(event: EffectEvent) -> Described:
    if isinstance(event, EffectIntent):
        kind, fields = "intent", ("attempt", "request_hash", "idempotency_key", "repeat_safe")
        return {"kind": kind} | {name: getattr(event, name) for name in fields}
    if isinstance(event, EffectTransport):
        return {"kind": "transport", "status": event.status, "receipt_hash": event.receipt_hash}
    return {
        "kind": "probe",
        "matches": event.matches,
        "authoritative": event.authoritative,
        "method": event.method,
    }
