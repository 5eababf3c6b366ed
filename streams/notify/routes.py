"""Who hears of which verdicts."""

from collections.abc import Iterator
from math import inf
from typing import Annotated, ClassVar, Literal
from urllib.parse import quote

from msgspec import Meta, Struct

from runvitals.streams.links import Templates, fill_links, is_web_address
from runvitals.streams.notify.notices import EXPLAINING, Message, Notice, evidence_text
from runvitals.tables.checks import CHECKS
from runvitals.verdicts import SEVERITY_RANK, Incident, Severity, VerdictChange

OneOrMore = str | Annotated[list[str], Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Period = Annotated[float, Meta(gt=0, le=86_400)]


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


class Receiver(Struct, kw_only=True):
    """The settings and the ways of one kind of receiver. Each kind has a file in `receivers`."""

    url: str
    timeout_s: Period = 15
    kind: ClassVar[str]
    max_notices: ClassVar[int] = 5000
    max_bytes: ClassVar[float] = inf
    keeps_paging: ClassVar[bool] = False
    """It holds an alert open, and pages by itself until that is taken back."""
    keeps_once_open: ClassVar[bool] = False
    takes_incidents_first: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"<{self.kind} receiver>"  # the fields are secrets: Slack's URL is its password

    def problems(self) -> Iterator[str]:
        """With the settings. Each begins with its key, and quotes no value."""
        if not is_web_address(self.url):
            yield "url: expected an http:// or https:// address"

    def split(self, notice: Notice) -> list[Notice]:
        """The notices by which it is told this one."""
        return [notice]

    async def send(self, routes: "Routes", message: Message) -> None:
        """One attempt, which may raise `NotDelivered`."""
        raise NotImplementedError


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
    incidents: bool = True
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
        lowest = self.severity or ("ok" if self.verdict else "warning")
        is_named = _is_chosen(self.check, check) and _is_chosen(self.verdict, verdict)
        return (
            is_named
            and SEVERITY_RANK[severity] >= SEVERITY_RANK[lowest]
            and (self.incidents or not is_incident)
        )


def _is_chosen(wanted: str | list[str] | None, value: str | None) -> bool:
    return wanted is None or (value is not None and not {value, "*"}.isdisjoint(listed(wanted)))


class Routes(Struct, kw_only=True):
    version: Literal[1] = 1
    page_url: str | None = None
    # Well above a client's buffering and a drifting clock, which must not silence a live run.
    max_late_s: Annotated[float, Meta(ge=60)] = 600
    receiver: dict[str, Receiver]
    route: Annotated[list[Route], Meta(min_length=1)]
    links: Templates = {}
    """From `--link`, which the page shares, and not from the file."""

    def receivers_of(self, change: VerdictChange) -> set[str]:
        names: set[str] = set()
        for route in self.route:
            if route.matches(change):
                names.update(listed(route.to))
                if route.stop:
                    break
        return names

    def checks_heard_by(self, receiver: str) -> set[str]:
        """Those of which it could be sent an incident that explains alarms."""
        return {
            check
            for route in self.route
            for verdict, check in EXPLAINING.items()
            if receiver in listed(route.to) and route.owner is None
            if route.takes(check, verdict, CHECKS[check].rows[verdict], is_incident=True)
        }

    def links_out(self, change: VerdictChange) -> dict[str, str]:
        return fill_links(self.links, change)

    def link(self, change: VerdictChange | None = None) -> str | None:
        """The address of the page, or of one run or incident on it."""
        if self.page_url is None:
            return None
        page = self.page_url.rstrip("/") + "/"
        if isinstance(change, Incident):
            return f"{page}?incident={quote(f'{change.check}:{change.group}', safe='')}"
        return f"{page}?run={quote(change.run_id, safe='')}" if change else page
