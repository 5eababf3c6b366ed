"""What an agent worker imports. Each name loads on first use, so that importing a subpackage stays cheap."""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES_IN = {
    "client.budget": ["OutOfTime", "Stage"],
    "client.call": ["Call"],
    "client.causes": ["StopCause"],
    "client.client": ["Client"],
    "client.current": ["current_run"],
    "client.effects.effect": ["Effect"],
    "client.effects.provider": ["Probe", "Provider"],
    "client.effects.receipt": ["UnsafeRetry"],
    "client.effects.store": ["ReceiptStore"],
    "client.guarded": ["GuardStop"],
    "client.lease": ["Lease"],
    "client.outcomes": ["FileCheck", "UrlCheck"],
    "client.retries": ["RetryPolicy"],
    "client.run": ["Run"],
    "client.run_options": ["RunOptions"],
    "client.subscription.subscriber": ["Subscriber"],
    "client.tools": ["tool"],
    "digests": ["Digester", "Normalizer"],
    "errors": ["RunvitalsError"],
    "guard": ["Guard"],
    "kafka": ["KafkaSettings"],
    "verdicts": ["Incident", "VerdictChange"],
}

if TYPE_CHECKING:
    from runvitals.client.budget import OutOfTime as OutOfTime
    from runvitals.client.budget import Stage as Stage
    from runvitals.client.call import Call as Call
    from runvitals.client.causes import StopCause as StopCause
    from runvitals.client.client import Client as Client
    from runvitals.client.current import current_run as current_run
    from runvitals.client.effects.effect import Effect as Effect
    from runvitals.client.effects.provider import Probe as Probe
    from runvitals.client.effects.provider import Provider as Provider
    from runvitals.client.effects.receipt import UnsafeRetry as UnsafeRetry
    from runvitals.client.effects.store import ReceiptStore as ReceiptStore
    from runvitals.client.guarded import GuardStop as GuardStop
    from runvitals.client.lease import Lease as Lease
    from runvitals.client.outcomes import FileCheck as FileCheck
    from runvitals.client.outcomes import UrlCheck as UrlCheck
    from runvitals.client.retries import RetryPolicy as RetryPolicy
    from runvitals.client.run import Run as Run
    from runvitals.client.run_options import RunOptions as RunOptions
    from runvitals.client.subscription.subscriber import Subscriber as Subscriber
    from runvitals.client.tools import tool as tool
    from runvitals.digests import Digester as Digester
    from runvitals.digests import Normalizer as Normalizer
    from runvitals.errors import RunvitalsError as RunvitalsError
    from runvitals.guard import Guard as Guard
    from runvitals.kafka import KafkaSettings as KafkaSettings
    from runvitals.verdicts import Incident as Incident
    from runvitals.verdicts import VerdictChange as VerdictChange
else:
    _MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'runvitals' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"runvitals.{_MODULE_OF[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
