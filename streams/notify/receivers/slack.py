"""Slack's incoming webhooks. What came from an agent is only ever put in plain text, and escaped."""

import html
from collections.abc import Mapping
from typing import Any

import orjson

from runvitals.streams.notify.delivery import (
    post,
)
from runvitals.streams.notify.notices import Message, Notice
from runvitals.streams.notify.receivers.wording import digest, facts_line, one_line
from runvitals.streams.notify.routes import Receiver, Routes, Seconds
from runvitals.verdicts import Incident

MAX_TEXT = 3000  # Slack's limit for a block
MAX_ELEMENTS = 10

Block = dict[str, Any]


class Slack(Receiver, kw_only=True):
    group_s: Seconds = 10
    kind = "slack"

    async def send(self, routes: Routes, message: Message) -> None:
        await post(self.url, orjson.dumps(payload(routes, message.notices)), {}, self.timeout_s)


def payload(routes: Routes, notices: list[Notice]) -> dict[str, Any]:
    headline, paragraphs, total = digest(notices)
    blocks: list[Block] = []
    for lines, change, is_summary in paragraphs:
        label = "Open the incident" if isinstance(change, Incident) else "Open the run"
        blocks.append({"type": "section", "text": _plain(*lines)})
        if not is_summary:
            blocks.append(
                _context(facts_line(change), {label: routes.link(change), **routes.links_out(change)})
            )
        elif links := routes.links_out(change):
            blocks.append(_context("The first:", links))
    if total:
        blocks.append(_context(total, {"Open the page": routes.link()}))
    return {
        "text": _escaped(headline),
        "blocks": blocks,
        "mrkdwn": False,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _context(text: str, links: Mapping[str, str | None]) -> Block:
    """Slack would refuse the whole message for a text that is too long, or for too many of them."""
    marked = (f"<{_escaped(url)}|{label}>" for label, url in links.items() if url)
    shown = [{"type": "mrkdwn", "text": link, "verbatim": True} for link in marked if len(link) <= MAX_TEXT]
    return {"type": "context", "elements": [_plain(text), *shown][:MAX_ELEMENTS]}


def _plain(*lines: str) -> Block:
    text = _escaped("\n".join(one_line(line) for line in lines))
    return {"type": "plain_text", "text": text[:MAX_TEXT], "emoji": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
