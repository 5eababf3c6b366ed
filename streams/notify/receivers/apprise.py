"""Email, Teams and the other services that Apprise reaches. It is an extra, and slow to import."""

import asyncio
import logging
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from runvitals.streams.notify.delivery import (
    NotDelivered,
    PartlyDelivered,
)
from runvitals.streams.notify.notices import Message
from runvitals.streams.notify.receivers.wording import digest, facts_line, most_urgent, one_line
from runvitals.streams.notify.routes import Receiver, Routes, Seconds

TARGET_RETRIES = 2
_TYPES = {"critical": "failure", "warning": "warning"}
# Apprise escapes markup for each service, but chat services find mentions and links in plain text too.
_MENTION_OR_LINK = re.compile(r"[@<]|\](?=\()")


class Apprise(Receiver, kw_only=True):
    group_s: Seconds = 10
    kind = "apprise"

    def problems(self) -> Iterator[str]:
        if find_spec("apprise") is None:
            yield "url: needs the `apprise` extra. In the runvitals checkout, run: pip install '.[apprise]'"
        elif len(self._services()) != 1:  # or a retry for one would repeat the message to the others
            yield "url: expected the Apprise URL of one service"

    async def send(self, routes: Routes, message: Message) -> None:
        headline, paragraphs, total = digest(message.notices)
        parts = [
            _text(lines, None, routes.links_out(change))
            if is_summary
            else _text([*lines, facts_line(change)], routes.link(change), routes.links_out(change))
            for lines, change, is_summary in paragraphs
        ]
        if total:
            parts.append(_text([total], routes.link(), {}))
        worst = most_urgent(message.notices)
        kind = _TYPES.get(worst.change.severity, "info") if worst.opens else "success"
        await asyncio.to_thread(self._notify, "\n\n".join(parts), _inert(headline), kind)

    def _notify(self, body: str, title: str, kind: str) -> None:
        """Apprise's own retries skip the targets that have the message, but its result does not name them."""
        services, reached = self._services(), []
        service = services[0]
        mark_delivered = service.mark_delivered

        def note_target(key: object, per_message: bool = False) -> None:
            reached.extend([] if per_message else [key])  # an icon, say, is no message
            mark_delivered(key, per_message)

        service.mark_delivered = note_target
        service.retry = max(service.retry, TARGET_RETRIES)
        if services.notify(body, title, kind, body_format="text", timeout=self.timeout_s):
            return
        if reached:
            raise PartlyDelivered("Apprise reached only some targets; `apprise -vv -b test URL` says why")
        raise NotDelivered("Apprise could not deliver; `apprise -vv -b test URL` says why")

    def _services(self) -> Any:
        logging.getLogger("apprise").disabled = True  # it logs addresses and answers
        import apprise

        return apprise.Apprise(self.url)


def _text(lines: list[str], page: str | None, links: dict[str, str]) -> str:
    named = (f"{name}: {url}" for name, url in links.items())
    return "\n".join([*map(_inert, lines), *([page] if page else []), *named])


def _inert(text: str) -> str:
    return _MENTION_OR_LINK.sub("\\g<0>\N{ZERO WIDTH SPACE}", one_line(text))
