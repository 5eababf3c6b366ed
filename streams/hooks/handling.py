"""One payload: load the session, fold what happened, save it, and queue its events."""

import msgspec

from runvitals.digests import Digester
from runvitals.streams.hooks.options import Options
from runvitals.streams.hooks.payload import read_payload
from runvitals.streams.hooks.programs import PROGRAMS, Answer
from runvitals.streams.hooks.session import Session
from runvitals.streams.hooks.spool import EventSpool
from runvitals.streams.hooks.storage import SessionFolder
from runvitals.streams.hooks.thread import Context


def handle(options: Options, raw: bytes, now: float) -> tuple[Answer | None, bool]:
    """The answer to one payload, and whether it was the session's last."""
    program, payload = PROGRAMS[options.program], read_payload(raw)
    if payload.hook_event_name not in program.moments:
        return None, False
    folder = SessionFolder(options.program, payload.session_id)
    context = Context(program, round(now, 3), Digester(), options.read_policy)
    with folder.lock:
        state = folder.load()
        try:
            answer = Session(state, context, options.permission).handle(payload, raw)
        except Exception:
            folder.forget()  # Or a state that cannot be folded would fail every later hook too.
            raise
        lines = msgspec.json.Encoder().encode_lines(context.emitted)
        folder.save(state, lines)
        if options.url and lines:
            EventSpool(options.url).add(lines)
    return answer, program.moments[payload.hook_event_name] == "session_ends"
