"""Effects that nobody declared, told from the calls alone, and work that a run leaves undone.

They are records of the `effect` and `stop` checks. Their state is in tables/access.py.
"""

from typing import NamedTuple

from runvitals.events import Access, Action
from runvitals.refusals import BLOCKED, DENIED
from runvitals.tables.access import Add, Undeclared, Undone, access_of
from runvitals.tables.checks.effect import Effect, Inferred
from runvitals.tables.compact import keep_latest
from runvitals.tables.run import Run
from runvitals.tables.task import Flight

MAX_ADDS = 64
MAX_RELAYED_TOOLS = 64
_LONGEST_TOOL = 200
"""In a subject, which a resolution must be able to name."""


class Repeat(NamedTuple):
    verdict: str
    by_name: bool
    """Nothing but the tool's name says that it adds."""


def would_repeat(run: Run, tool: str, signature: str | None, access: Access | None = None) -> Repeat | None:
    """What a call would be, were it made now. Ask before its start is reported."""
    kind, known_by = access_of(run.policy, tool, access)
    if kind != "add" or not signature:
        return None
    add = run.undeclared.adds.get(signature) if run.undeclared else None
    if (add and add.unanswered_at is not None) or any(
        one.signature == signature for one in adds_in_flight(run)
    ):
        return Repeat("unsafe_retry", known_by == "name")
    return Repeat("duplicate_effect", known_by == "name") if add and add.in_a_row else None


def adds_in_flight(run: Run) -> list[Flight]:
    return [one for one in run.task.calls.values() if one.until >= run.clock.now and _is_an_add(run, one)]


def note_call(run: Run, call: Action, at: float, is_declared: bool) -> Add | None:
    """Returns the add that it made, if it succeeded. `is_declared` says that an intent came during it."""
    access, known_by = access_of(run.policy, call.tool, call.access)
    if access != "add" and run.undeclared is None and not (call.relayed or (access and call.error_class)):
        return None
    state = run.undeclared = run.undeclared or Undeclared()
    if _has_another_witness(state, call):
        return None
    if access == "read":
        if call.found_nothing or not call.error_class:  # that it is not there is just what it asked
            look(run, at, call.batch)
        return None
    never_ran = call.error_class in (DENIED, BLOCKED)
    if access and not (never_ran and would_repeat(run, call.tool, call.signature, call.access)):
        is_excused = is_declared or call.error_class == DENIED or (access == "add" and call.unanswered)
        if call.error_class and not is_excused:
            state.undone = Undone(call.tool, call.error_class, known_by, call.batch)
        elif call.batch is None or not state.undone or state.undone.batch != call.batch:
            state.undone = None  # of parallel writes, none is the last
    add = None
    if access == "add" and (call.signature or call.unanswered) and not (is_declared or never_ran):
        add = _attempt(run, state, call, at)
    if call.error_class or call.unanswered:
        return None
    for other in state.adds.values():
        other.in_a_row = other.in_a_row if other is add else 0
    return add


def look(run: Run, at: float, batch: str | int | None = None) -> None:
    """A read that succeeded, or a person's input. One beside an attempt, or before it, shows nothing."""
    for add in run.undeclared.adds.values() if run.undeclared else ():
        if (
            add.unanswered_at is not None
            and at >= add.unanswered_at
            and (batch is None or batch != add.batch)
        ):
            add.unanswered_at, add.batch, add.was_left = None, batch, False
            _tell(run, add)


def hear_a_person(run: Run) -> None:
    """They may ask for the same thing again, and have seen what failed."""
    forget_flights(run)
    if state := run.undeclared:
        look(run, float("inf"))
        state.forget_successes()
        state.undone = state.undone if run.task.stop.final else None


def forget_flights(run: Run) -> None:
    """A call that has begun may be waiting for a person's leave, and then has done nothing yet."""
    for flight in run.task.calls.values():
        flight.signature = None


def abandon_flights(run: Run, at: float) -> None:
    """The process has broken off, so nobody will hear how they ended."""
    for call_id, flight in run.task.calls.items():
        if flight.signature and _is_an_add(run, flight):
            call = Action(
                run_id=run.run_id, ts=at, tool=flight.tool, signature=flight.signature, unanswered=True
            )
            call.access, call.relayed = flight.access, flight.relayed
            note_call(run, call, at, is_declared=False)
            if run.undeclared and (add := run.undeclared.adds.get(flight.signature)):
                add.abandoned_call = call_id
    forget_flights(run)


def note_stop(run: Run) -> None:
    for add in run.undeclared.adds.values() if run.undeclared else ():
        if add.unanswered_at is not None:
            add.was_left = True
            _tell(run, add)


def _attempt(run: Run, state: Undeclared, call: Action, at: float) -> Add:
    step = state.relayed_calls if call.relayed else run.task.steps
    signature = call.signature or f"#{run.starts}.{step}"  # with none, no other call is known to be the same
    add = state.adds.get(signature) or Add(call.tool, access_of(run.policy, call.tool, call.access)[1])
    keep_latest(state.adds, signature, add, MAX_ADDS)
    if not (add.subject or add.in_a_row):
        add.first_step, add.relayed = step, bool(call.relayed)
    # The model had not seen a look that it sent beside the retry.
    has_not_looked = add.unanswered_at is not None or (call.batch is not None and call.batch == add.batch)
    is_blind = add.in_doubt and has_not_looked and not (call.call_id and call.call_id == add.abandoned_call)
    add.retried_blind |= is_blind
    if call.unanswered:
        add.in_doubt, add.unanswered_at, add.batch = True, at, call.batch
        add.was_left = run.task.stop.final is not None
    elif not call.error_class or call.call_id == add.abandoned_call is not None:
        add.in_doubt, add.unanswered_at, add.was_left = False, None, False
        add.in_a_row += not call.error_class
        add.most_in_a_row = max(add.most_in_a_row, add.in_a_row)
    _tell(run, add, is_worse=is_blind or (add.in_a_row > 1 and not call.error_class))
    return add


def _tell(run: Run, add: Add, is_worse: bool = False) -> None:
    """It is silent until it is first in trouble."""
    row = _row(add)
    if row == "accepted" and not add.subject:
        return
    if not add.subject:
        add.subject = f"{add.tool[:_LONGEST_TOOL]}#{add.first_step}"
        if add.subject in run.effects.entries:  # steps count from 1 in each turn
            add.subject += f".{run.seq}"
    effect = run.effects.touch(add.subject, Effect)
    effect.inferred = Inferred(row, add.tool, add.known_by, add.most_in_a_row)
    if is_worse:
        effect.reopen()
    run.untroubled = False


def _row(add: Add) -> str:
    if add.most_in_a_row > 2:
        return "duplicate_effect"
    if add.retried_blind:
        return "unsafe_retry"
    if add.most_in_a_row == 2:
        return "duplicate_effect:twice"
    if add.in_doubt:
        return "indeterminate" if add.was_left else "indeterminate:inferred"
    return "accepted"


def _is_an_add(run: Run, flight: Flight) -> bool:
    return not flight.is_declared and access_of(run.policy, flight.tool, flight.access)[0] == "add"


def _has_another_witness(state: Undeclared, call: Action) -> bool:
    """A relay and the agent's spans may both report a call. Whichever first reported its tool is followed."""
    if not call.relayed:
        return any(_is_named_after(call.tool, tool) for tool in state.relayed_tools)
    state.relayed_calls += 1
    if any(not add.relayed and _is_named_after(add.tool, call.tool) for add in state.adds.values()):
        return True
    keep_latest(state.relayed_tools, call.tool, None, MAX_RELAYED_TOOLS)
    return False


def _is_named_after(own: str, relayed: str) -> bool:
    """Frameworks put the server's name before a tool's."""
    return own.endswith(relayed) and not own.removesuffix(relayed)[-1:].isalnum()
