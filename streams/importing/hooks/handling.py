"""One payload: load the session, work out what it means for its runs, save it, and answer."""

import os
import zlib
from importlib import import_module

import msgspec
from msgspec import Struct

from runvitals.digests import Digester
from runvitals.errors import RunvitalsError
from runvitals.streams.importing.hooks.hooked_run import HookContext, HookedRun, HookedState
from runvitals.streams.importing.hooks.programs import (
    PROGRAMS,
    HookAnswer,
    Moment,
    Payload,
    as_name,
    read_payload,
)
from runvitals.streams.importing.hooks.storage import EventSpool, SessionFolder
from runvitals.tables.guarding import Permission

MAX_THREADS = 64
_REMEMBERED_PAYLOADS = 32
_MAIN = ""
_SWITCHES = ("--nudge", "--stop-over-budget", "--hold", "--remote", "--shadow")
_OPTIONS = ("--stop-after", "--policy", "--url")


class Options(Struct):
    program: str
    permission: Permission
    policy_path: str | None
    url: str | None


class SessionState(Struct):
    threads: dict[str, HookedState] = {}
    """By the subagent's id."""
    recent: list[int] = []
    """Checksums of the latest payloads about calls."""


def parse_options(arguments: list[str]) -> Options:
    """By hand, since importing click, argparse or even getopt would add much to a hook's time."""
    given, names, words = {}, [], iter(arguments)
    for word in words:
        name, _, value = word.partition("=")
        if name in _OPTIONS and (value := value or next(words, "")):
            given[name] = value
        else:
            names.append(word)
    if len(rest := [name for name in names if name not in _SWITCHES]) != 1 or rest[0] not in PROGRAMS:
        raise RunvitalsError(f"expected install, or one of {', '.join(PROGRAMS)}, in {' '.join(rest)!r}")
    steps = given.get("--stop-after")
    if steps is not None and not steps.isdecimal():
        raise RunvitalsError("--stop-after takes a number of steps")
    permission = Permission(
        nudge="--nudge" in names,
        stop_after=None if steps is None else int(steps),
        stop_over_budget="--stop-over-budget" in names,
        shadow="--shadow" in names,
        hold="--hold" in names,
        remote="--remote" in names,
    )
    policy_path = given.get("--policy") or os.environ.get("RUNVITALS_POLICY")
    return Options(rest[0], permission, policy_path, given.get("--url") or os.environ.get("RUNVITALS_URL"))


def handle(options: Options, raw: bytes, now: float) -> tuple[HookAnswer | None, bool]:
    """The answer to one payload, and whether it was the session's last."""
    program, payload = PROGRAMS[options.program], read_payload(raw)
    if payload.hook_event_name not in program.moments:
        return None, False
    folder = SessionFolder(options.program, payload.session_id)
    context = HookContext(program, round(now, 3), Digester(), options.policy_path, options.permission)
    with folder.lock():
        state = folder.load(SessionState)
        try:
            answer = _Session(state, context).handle(payload, raw)
        except Exception:
            folder.forget()  # Or a state that cannot be folded would fail every later hook too.
            raise
        lines = msgspec.json.Encoder().encode_lines(context.emitted)
        folder.save(state, lines)
        if options.url and lines:
            EventSpool(options.url).add(lines)
            folder.note_reported(options.url)
    return answer, program.moments[payload.hook_event_name] == "session_ends"


def warm_up() -> None:
    """Loads what a hook would load only on need."""
    for name in (
        "streams.importing.hooks.prices",
        "streams.importing.sessions.codex_calls",
        "client.delivery.http",
    ):
        import_module(f"runvitals.{name}")
    for result in ("A line of text, 10:00:00\n" * 9, "Error: timed out", '{"id": 1}'):
        Digester().step("Bash", {"command": "make"}, result)


class _Session:
    def __init__(self, state: SessionState, context: HookContext) -> None:
        self._state = state
        self._context = context
        self._held: str | None = None
        """Why the call that is about to run must not."""
        self._opened: dict[str, HookedRun] = {}

    def handle(self, payload: Payload, raw: bytes) -> HookAnswer | None:
        moment = self._context.program.moments[payload.hook_event_name]
        agent_id = as_name(payload.agent_id or _MAIN)
        is_at_work = moment in ("prompt", "child_starts", "call_begins", "calls_end")
        if agent_id not in self._state.threads and not is_at_work:
            return None  # Such as the stop of the unannounced subagent that writes a summary.
        thread = self._thread(agent_id, payload)
        self._follow_transcript(thread, payload)
        turn = as_name(payload.prompt_id or payload.turn_id or "")
        if turn != thread.state.turn:
            thread.state.turn, thread.state.halt = turn, None

        has_new_steps = moment == "calls_end"
        if not self._is_repeat(moment, raw):
            has_new_steps |= self._report(thread, payload, moment)
        answer = None
        if moment in ("call_begins", "calls_end"):
            answer = self._guard(thread, payload.hook_event_name, has_new_steps)
        for opened in self._opened.values():
            opened.save()
        return answer

    def _report(self, thread: HookedRun, payload: Payload, moment: Moment) -> bool:
        """Returns whether the transcript showed a call to have ended."""
        if moment in ("call_begins", "calls_end") or payload.stop_hook_active:
            thread.go_on()
        reply = payload.last_assistant_message or payload.prompt_response
        caught_up = thread.catch_up(reply if moment in ("turn_ends", "child_stops") else None)
        children = self._running_children() if thread.state.parent_run_id is None else []
        match moment:
            case "prompt":
                thread.take_prompt(payload.prompt, payload.is_automatic_prompt())
            case "compacted" if thread.state.is_running:
                thread.take_prompt(None, automatic=True)
            case "child_starts":
                thread.begin()
            case "call_begins" if thread.state.is_running and not payload.parent_tool_use_id:
                self._held = thread.begin_call(payload)
            case "call_fails":
                thread.fail_call(payload)
            case "calls_end":
                thread.end_calls(payload.tool_calls or [payload], payload.tool_calls is not None)
            case "asks_person":
                thread.wait_for_person()
            case "notice" if payload.notification_type == "ToolPermission":
                thread.wait_for_person()
            case "notice" if payload.notification_type == "idle_prompt" and thread.state.wait is None:
                thread.stop("aborted", "idle")
            case "turn_ends" | "child_stops":
                thread.stop("natural")
            case "turn_fails":
                thread.stop("model_error", as_name(payload.error) if isinstance(payload.error, str) else None)
            case "interrupted" | "session_ends":
                stopped = [
                    name for name in children if moment == "session_ends" or not self._is_detached(name)
                ]
                for ending in (*(self._thread(name, payload) for name in stopped), thread):
                    ending.stop("aborted", "interrupted" if moment == "interrupted" else "session_ended")
        if moment in ("calls_end", "turn_ends", "turn_fails"):
            for name in children:  # Their parent goes on without them, so they run in the background.
                if not self._is_detached(name):
                    self._thread(name, payload).detach()
        return caught_up

    def _guard(self, thread: HookedRun, hook: str, has_new_steps: bool) -> HookAnswer | None:
        program, permission = self._context.program, self._context.permission
        decision = thread.decide() if has_new_steps and not self._held else None
        may_stop = permission.stop_after is not None or permission.stop_over_budget or permission.remote
        if thread.state.halt is not None and may_stop and not permission.shadow:
            return program.halt(hook, thread.state.halt)
        if self._held:
            return program.deny(hook, self._held)
        return program.nudge(hook, decision.text) if decision else None

    def _is_repeat(self, moment: Moment, raw: bytes) -> bool:
        """The hook may stand in two settings files, and a call that counted twice would look like a loop."""
        if moment not in ("call_begins", "calls_end"):
            return False
        checksum, recent = zlib.crc32(raw), self._state.recent
        self._state.recent = [*recent, checksum][-_REMEMBERED_PAYLOADS:]
        return checksum in recent

    def _follow_transcript(self, thread: HookedRun, payload: Payload) -> None:
        path = payload.agent_transcript_path or payload.transcript_path
        if path and payload.agent_id and payload.agent_id not in path:
            # Claude Code names the parent's transcript, and keeps the subagent's beside it.
            path = f"{path.removesuffix('.jsonl')}/subagents/agent-{payload.agent_id}.jsonl"
        if path:
            thread.state.tail.follow(path)

    def _running_children(self) -> list[str]:
        return [name for name, state in self._state.threads.items() if name != _MAIN and state.is_running]

    def _is_detached(self, name: str) -> bool:
        return self._state.threads[name].is_detached

    def _thread(self, name: str, payload: Payload) -> HookedRun:
        threads, session = self._state.threads, as_name(payload.session_id)
        if name not in threads:
            if len(threads) >= MAX_THREADS:
                del threads[min(threads, key=lambda other: (other == _MAIN, threads[other].is_running))]
            role = as_name(payload.agent_type or "") or None
            threads[name] = (
                HookedState(f"{session}/{name}", session, role=role) if name else HookedState(session)
            )
        if name not in self._opened:
            self._opened[name] = HookedRun(threads[name], self._context)
        return self._opened[name]
