"""Email, Teams and the other services that Apprise reaches. It is an extra, and slow to import."""

import logging
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING

from runvitals.streams.notify.notices import Notice
from runvitals.streams.notify.receivers.wording import digest, facts_line, most_urgent, one_line
from runvitals.streams.notify.routes import Apprise, Routes

if TYPE_CHECKING:
    import apprise

_TYPES = {"critical": "failure", "warning": "warning"}
# Apprise escapes markup for each service, but chat services find mentions and links in plain text too.
_MENTION_OR_LINK = re.compile(r"[@<]|\](?=\()")


def problem_with(receiver: Apprise) -> str | None:
    if find_spec("apprise") is None:
        return "this needs the `apprise` extra. In the runvitals checkout, run: pip install '.[apprise]'"
    # With several services, a retry for one would repeat the message to the others.
    return None if len(_service(receiver)) == 1 else "expected the Apprise URL of one service"


def deliver(receiver: Apprise, routes: Routes, notices: list[Notice]) -> bool:
    """It blocks."""
    headline, paragraphs, total = digest(notices)
    parts = [
        _text([*lines, facts_line(change)], routes.link(change)) if change else _text(lines, None)
        for lines, change in paragraphs
    ]
    if total:
        parts.append(_text([total], routes.link()))
    worst = most_urgent(notices)
    kind = _TYPES.get(worst.change.severity, "info") if worst.opens else "success"
    body, title = "\n\n".join(parts), _inert(headline)
    return bool(_service(receiver).notify(body, title, kind, body_format="text", timeout=receiver.timeout_s))


def _service(receiver: Apprise) -> "apprise.Apprise":
    logging.getLogger("apprise").propagate = False  # it logs addresses and answers
    import apprise

    return apprise.Apprise(receiver.url)


def _text(lines: list[str], link: str | None) -> str:
    return "\n".join([*map(_inert, lines), *([link] if link else [])])


def _inert(text: str) -> str:
    return _MENTION_OR_LINK.sub("\\g<0>\N{ZERO WIDTH SPACE}", one_line(text))
