"""Who hears of which verdicts."""

import base64
from typing import Annotated, ClassVar, Literal
from urllib.parse import quote

from msgspec import Meta, Struct

from runvitals.tables.checks import GROUP_CHECKS
from runvitals.verdicts import SEVERITY_RANK, Incident, Severity, VerdictChange

OneOrMore = str | Annotated[list[str], Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Period = Annotated[float, Meta(gt=0, le=86_400)]

_INCIDENT_VERDICTS = {row for check in GROUP_CHECKS.values() for row in check.rows}


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


class Receiver(Struct, kw_only=True, tag_field="kind"):
    url: str
    timeout_s: Period = 15
    keeps_paging: ClassVar[bool] = False
    """It holds an alert open, and pages by itself until that is taken back."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def __repr__(self) -> str:
        return f"<{self.kind} receiver>"  # the fields are secrets: Slack's URL is its password


class Alertmanager(Receiver, tag="alertmanager", kw_only=True):
    token: str | None = None
    resend_s: Period = 60
    # Outlasts a restart of ours, and Alertmanager's default group_interval of 5 minutes.
    hold_s: Period = 900
    # Just over that interval, within which an alert could end before anyone had been told.
    once_s: Period = 360
    keeps_paging: ClassVar[bool] = True


class PagerDuty(Receiver, tag="pagerduty", kw_only=True):
    url: str = "https://events.pagerduty.com/v2/enqueue"
    routing_key: str
    keeps_paging: ClassVar[bool] = True


class Apprise(Receiver, tag="apprise", kw_only=True):
    group_s: Seconds = 10


class Slack(Receiver, tag="slack", kw_only=True):
    group_s: Seconds = 10


class Webhook(Receiver, tag="webhook", kw_only=True):
    secret: OneOrMore
    group_s: Seconds = 2

    def signing_keys(self) -> list[bytes]:
        """Raises `ValueError` if a secret is not base64."""
        encoded = [secret.removeprefix("whsec_").rstrip("=") for secret in listed(self.secret)]
        return [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded]


AnyReceiver = Alertmanager | Apprise | PagerDuty | Slack | Webhook


class Route(Struct, kw_only=True):
    """Every condition must hold. A list is a choice, and `*` stands for any value."""

    to: OneOrMore
    severity: Severity | None = None
    check: OneOrMore | None = None
    verdict: OneOrMore | None = None
    agent: OneOrMore | None = None
    task_class: OneOrMore | None = None
    owner: OneOrMore | None = None
    labels: dict[str, OneOrMore] = {}
    incidents: bool | None = None
    stop: bool = False

    def matches(self, change: VerdictChange) -> bool:
        conditions = [
            (self.agent, change.agent),
            (self.task_class, change.task_class),
            (self.owner, evidence_text(change, "owner")),
            *((wanted, change.labels.get(name)) for name, wanted in self.labels.items()),
        ]
        is_incident = isinstance(change, Incident)
        return self.takes(change.check, change.to, change.severity, is_incident=is_incident) and all(
            _is_chosen(*condition) for condition in conditions
        )

    def takes(self, check: str, verdict: str, severity: Severity, *, is_incident: bool) -> bool:
        """Of some run, at least."""
        if is_incident and self.incidents is False:
            return False
        if is_incident and self.incidents and not self.names_an_incident():
            return SEVERITY_RANK[severity] >= SEVERITY_RANK["warning"] and self._is_grave(severity)
        return (
            _is_chosen(self.check, check) and _is_chosen(self.verdict, verdict) and self._is_grave(severity)
        )

    def names_an_incident(self) -> bool:
        checks, verdicts = listed(self.check or []), listed(self.verdict or [])
        return not (GROUP_CHECKS.keys().isdisjoint(checks) and _INCIDENT_VERDICTS.isdisjoint(verdicts))

    def _is_grave(self, severity: Severity) -> bool:
        return (
            SEVERITY_RANK[severity] >= SEVERITY_RANK[self.severity or ("ok" if self.verdict else "warning")]
        )


def _is_chosen(wanted: str | list[str] | None, value: str | None) -> bool:
    return wanted is None or (value is not None and not {value, "*"}.isdisjoint(listed(wanted)))


class Routes(Struct, kw_only=True):
    version: Literal[1] = 1
    page_url: str | None = None
    # Well above a client's buffering and a drifting clock, which must not silence a live run.
    max_late_s: Annotated[float, Meta(ge=60)] = 600
    receiver: dict[str, AnyReceiver]
    route: Annotated[list[Route], Meta(min_length=1)]

    def receivers_of(self, change: VerdictChange) -> set[str]:
        names: set[str] = set()
        for route in self.route:
            if route.matches(change):
                reached = self._sent_incidents(route) if isinstance(change, Incident) else listed(route.to)
                names.update(reached)
                if route.stop and reached:
                    break
        return names

    def receivers_of_outages(self) -> set[str]:
        """Those that some outage could reach."""
        return {
            name
            for route in self.route
            if route.owner is None and route.takes("tool", "outage", "critical", is_incident=True)
            for name in self._sent_incidents(route)
        }

    def _sent_incidents(self, route: Route) -> list[str]:
        """A program behind a webhook may know only runs, so it has to ask."""
        asks = route.incidents or route.names_an_incident()
        return [name for name in listed(route.to) if asks or not isinstance(self.receiver[name], Webhook)]

    def link(self, change: VerdictChange | None = None) -> str | None:
        """The address of the page, or of one run or incident on it."""
        if self.page_url is None:
            return None
        page = self.page_url.rstrip("/") + "/"
        if isinstance(change, Incident):
            return f"{page}?incident={quote(f'{change.check}:{change.group}', safe='')}"
        return f"{page}?run={quote(change.run_id, safe='')}" if change else page


def evidence_text(change: VerdictChange, name: str) -> str | None:
    value = change.evidence.get(name)
    return value if isinstance(value, str) else None
