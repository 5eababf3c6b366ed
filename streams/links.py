"""Links out: to a run's trace, its logs or a runbook, from templates that the operator gives."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, urlsplit

from runvitals.errors import RunvitalsError
from runvitals.times import format_time, parse_time
from runvitals.verdicts import VerdictChange

MARGIN_S = 900
"""`{from}` and `{to}` lie at least this far either side of `{at}`."""

_OF_THE_RUN = ("run_id", "trace_id", "parent_run_id", "agent", "task_class", "subject")
_OF_THE_EVIDENCE = ("tool", "lease_id", "owner")
_TIMES = ("at", "from", "to")
_FIELDS = (*_OF_THE_RUN, *_OF_THE_EVIDENCE, "verdict", *_TIMES, *(f"{name}_ms" for name in _TIMES))
_PLACEHOLDER = re.compile(r'\{([^{}"]+)\}')  # braces round quotes are JSON, which some addresses hold

Templates = Mapping[str, str]
"""By name."""


def parse_links(given: Iterable[str]) -> Templates:
    """Each is `NAME=TEMPLATE`."""
    templates = {}
    for name, _, template in (text.strip().partition("=") for text in given):
        if not re.fullmatch(r"[A-Za-z]\w{0,31}", name, re.ASCII):
            raise RunvitalsError(
                "a link is NAME=URL, with a name of letters, digits and _, as in logs=https://..."
            )
        if name in templates:
            raise RunvitalsError(f"link {name}: given twice")
        if not is_web_address(template):
            raise RunvitalsError(f"link {name}: expected an http:// or https:// address")
        if "{" in urlsplit(template).netloc:
            raise RunvitalsError(f"link {name}: a value in the host would let an agent say where it leads")
        for field in _PLACEHOLDER.findall(template):
            if field not in _FIELDS and not field.startswith("labels."):
                raise RunvitalsError(
                    f"link {name}: {{{field}}} is not labels.KEY or one of {', '.join(_FIELDS)}"
                )
        templates[name] = template
    return templates


def fill_links(templates: Templates, change: VerdictChange, began_at: float | None = None) -> dict[str, str]:
    """By name. One that needs a value which the record lacks is left out."""
    values = {name: getattr(change, name) for name in _OF_THE_RUN} | {"verdict": change.to}
    values |= {name: change.evidence.get(name) for name in _OF_THE_EVIDENCE}
    values |= {f"labels.{key}": value for key, value in change.labels.items()}
    if at := parse_time(change.at):
        times = at, max(0, min(began_at or at, at - MARGIN_S)), at + MARGIN_S
        for name, moment in zip(_TIMES, times, strict=True):
            values |= {name: format_time(int(moment)), f"{name}_ms": str(int(moment * 1000))}
    # A browser takes dots alone for a step up the path, however they are escaped.
    usable = {
        name: quote(text, safe="")
        for name, text in values.items()
        if isinstance(text, str) and text.strip(".")
    }
    return {
        name: _PLACEHOLDER.sub(lambda found: usable[found[1]], template)
        for name, template in templates.items()
        if usable.keys() >= set(_PLACEHOLDER.findall(template))
    }


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_sound) and not re.search(r"[\s<>|\\]", url)
