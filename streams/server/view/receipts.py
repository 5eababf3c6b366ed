"""A run's leases and effects, as its events tell them."""

from collections.abc import Mapping, Sequence
from typing import Any

from runvitals.events import EffectIntent, EffectProbe, EffectTransport, Event, Lease, LeaseReleased
from runvitals.streams.server.view.steps import when
from runvitals.tables.state.leases import HeldLease


def list_leases(events: Sequence[Event], held: Mapping[str, HeldLease]) -> list[dict[str, Any]]:
    """`state` is `held`, `released`, `ended` by the run's stop, or the flaw that makes the lease invalid."""
    leases: dict[str, dict[str, Any]] = {}
    for event in events:
        if isinstance(event, Lease):
            earlier = leases.get(event.lease_id)
            renewed = earlier if earlier and earlier["state"] != "released" else None
            leases[event.lease_id] = {
                "lease_id": event.lease_id,
                "kind": event.kind,
                "owner": event.owner,
                "taken_at": renewed["taken_at"] if renewed else when(event.ts),
                "expires_at": when(event.expires_at),
                "renewals": renewed["renewals"] + 1 if renewed else 0,
                "can_resume": bool(event.resume_ref),
                "state": (held[event.lease_id].flaw or "held") if event.lease_id in held else "ended",
            }
        elif isinstance(event, LeaseReleased) and event.lease_id in leases:
            leases[event.lease_id]["state"] = "released"
    return list(leases.values())


def list_effects(events: Sequence[Event]) -> list[dict[str, Any]]:
    effects: dict[str, list[dict[str, Any]]] = {}
    for event in events:
        if isinstance(event, EffectIntent | EffectTransport | EffectProbe):
            effects.setdefault(event.operation_id, []).append({"at": when(event.ts), **_entry(event)})
    return [{"operation_id": name, "history": history} for name, history in effects.items()]


def _entry(event: EffectIntent | EffectTransport | EffectProbe) -> dict[str, Any]:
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
