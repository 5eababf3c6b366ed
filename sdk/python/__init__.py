"""What an agent worker imports. Each name loads on first use, so that importing a subpackage stays cheap."""

TYPE_CHECKING = False  # Importing `typing` would add to the start of every hook.

_NAMES_IN = {
    "client.calls": ["Call", "RetryPolicy"],
    "client.client": ["Client"],
    "client.effects.effect": ["Effect"],
    "client.effects.receipts": ["Probe", "Provider", "ReceiptStore", "UnsafeRetry"],
    "client.outcomes": ["FileCheck", "UrlCheck"],
    "client.reports": ["RunOptions"],
    "client.run": ["GuardStop", "Run", "current_run"],
    "client.subscription.subscriber": ["Subscriber"],
    "client.tools": ["tool"],
    "client.waits": ["Lease", "OutOfTime", "Stage"],
    "digests": ["Digester", "Normalizer"],
    "errors": ["RunvitalsError"],
    "guard": ["Guard"],
    "kafka": ["KafkaSettings"],
    "messages.reasons": ["StopCause"],
    "verdicts": ["Incident", "VerdictChange"],
}

if TYPE_CHECKING:
    from runvitals.client.calls import Call as Call
    from runvitals.client.calls import RetryPolicy as RetryPolicy
    from runvitals.client.client import Client as Client
    from runvitals.client.effects.effect import Effect as Effect
    from runvitals.client.effects.receipts import Probe as Probe
    from runvitals.client.effects.receipts import Provider as Provider
    from runvitals.client.effects.receipts import ReceiptStore as ReceiptStore
    from runvitals.client.effects.receipts import UnsafeRetry as UnsafeRetry
    from runvitals.client.outcomes import FileCheck as FileCheck
    from runvitals.client.outcomes import UrlCheck as UrlCheck
    from runvitals.client.reports import RunOptions as RunOptions
    from runvitals.client.run import GuardStop as GuardStop
    from runvitals.client.run import Run as Run
    from runvitals.client.run import current_run as current_run
    from runvitals.client.subscription.subscriber import Subscriber as Subscriber
    from runvitals.client.tools import tool as tool
    from runvitals.client.waits import Lease as Lease
    from runvitals.client.waits import OutOfTime as OutOfTime
    from runvitals.client.waits import Stage as Stage
    from runvitals.digests import Digester as Digester
    from runvitals.digests import Normalizer as Normalizer
    from runvitals.errors import RunvitalsError as RunvitalsError
    from runvitals.guard import Guard as Guard
    from runvitals.kafka import KafkaSettings as KafkaSettings
    from runvitals.messages.reasons import StopCause as StopCause
    from runvitals.verdicts import Incident as Incident
    from runvitals.verdicts import VerdictChange as VerdictChange
else:
    _MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'runvitals' has no attribute {name!r}")
        from importlib import import_module

        return globals().setdefault(name, getattr(import_module(f"runvitals.{_MODULE_OF[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
