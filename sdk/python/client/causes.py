"""The stop cause that an exception shows."""

from typing import Literal

StopCause = Literal[
    "natural",
    "done_tool",
    "approval",
    "step_cap",
    "token_cap",
    "stop_condition",
    "aborted",
    "timeout",
    "tool_error",
    "model_error",
]

_FROM_TOOL = "_runvitals_from_tool"
_MAX_LINKS = 16


def mark_from_tool(error: BaseException) -> None:
    """Keeping the exception instead would keep alive its frames, and every file open in them."""
    vars(error)[_FROM_TOOL] = True


def cause_of(error: BaseException, out_of_time: bool) -> StopCause:
    if not isinstance(error, Exception):  # Ctrl-C, an exit or a cancelled task
        return "timeout" if out_of_time else "aborted"
    chain = chain_of(error)
    timed_out = any(isinstance(link, TimeoutError) for link in chain)
    if timed_out and out_of_time:
        return "timeout"
    if any(_FROM_TOOL in vars(link) for link in chain):
        return "tool_error"
    return "timeout" if timed_out else "model_error"


def chain_of(error: BaseException) -> list[BaseException]:
    """The error, what it was raised from, and the members of a group."""
    chain = [error]
    for link in chain:
        if len(chain) < _MAX_LINKS:
            chain += link.exceptions if isinstance(link, BaseExceptionGroup) else []
            chain += [link.__cause__] if link.__cause__ is not None else []
    return chain
