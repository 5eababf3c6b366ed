"""ATIF, the Agent Trajectory Interchange Format. It has no field for errors or stops, so `extra` is read."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from runvitals.digests.canonical import parse_container
from runvitals.errors import InvalidEvent
from runvitals.messages.dialects import offered_tools
from runvitals.messages.parts import (
    Answer,
    Call,
    CallId,
    Part,
    Prompt,
    Result,
    Stop,
    dig,
    said,
    shaped,
    text_of,
)
from runvitals.messages.reasons import stop_for
from runvitals.messages.usage import read_usage
from runvitals.streams.importing.conversation import Session
from runvitals.streams.importing.importer import Importer, transcript_time
from runvitals.streams.log import Item

_SOURCES = ("system", "user", "agent")


class _Extra(Struct):
    is_error: Any = None
    tool_result_is_error: Any = None
    stop_reason: Any = None
    agent_id: Any = None


class _ToolCall(Struct):
    function_name: str
    tool_call_id: CallId = None
    arguments: Any = None


class _Result(Struct):
    source_call_id: CallId = None
    content: Any = None
    extra: _Extra | None = None


class _Observation(Struct):
    results: list[_Result] | None = None


class _Step(Struct):
    source: str
    timestamp: str | float | None = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    message: Any = None
    model_name: Any = None
    metrics: Any = None
    """A `Usage`, once the step has been read."""
    is_copied_context: bool | None = None
    extra: _Extra | None = None


class _Trajectory(Struct):
    steps: list[Any]
    trajectory_id: str | None = None
    session_id: str | None = None
    agent: dict[str, Any] | None = None
    subagent_trajectories: list[Any] | None = None


class AtifImporter(Importer):
    @staticmethod
    def recognises(value: object) -> bool:
        if not isinstance(value, dict) or "steps" not in value:
            return False
        return "schema_version" in value or isinstance(value.get("agent"), dict)

    def read(self, value: Any) -> Iterator[Item]:
        trajectory = shaped(value, _Trajectory)
        run_id = self.origin.run_id(trajectory.trajectory_id, trajectory.session_id)
        return self._read_run(trajectory, [run_id], "")

    def _read_run(self, trajectory: _Trajectory, lineage: list[str], path: str) -> Iterator[Item]:
        """`lineage` has the run ids from the root's down to its own."""
        steps: list[tuple[_Step, float]] = []
        yield from self.origin.read_each(
            enumerate(trajectory.steps), f"{path}steps", lambda *step: steps.append(_read_step(*step))
        )
        yield from self._record_steps(steps, lineage, trajectory.agent)
        for number, value in enumerate(trajectory.subagent_trajectories or ()):
            child_path = f"{path}subagent_trajectories[{number}]"
            try:
                child = shaped(value, _Trajectory, child_path)
            except InvalidEvent as error:
                yield self.origin.rejection(error)
            else:
                child_id = f"{lineage[-1]}/{child.trajectory_id or number + 1}"
                yield from self._read_run(child, [*lineage, child_id], f"{child_path}.")

    def _record_steps(
        self, steps: list[tuple[_Step, float]], lineage: list[str], agent: object
    ) -> Iterator[Item]:
        """Steps of a sub-agent may lie among its parent's, marked with an `agent_id`."""
        by_agent: dict[str | None, list[tuple[_Step, float]]] = {}
        for step, at in steps:
            if not step.is_copied_context:
                agent_id = step.extra and step.extra.agent_id
                by_agent.setdefault(agent_id if isinstance(agent_id, str) else None, []).append((step, at))
        for agent_id, own_steps in by_agent.items():
            *ancestors, run_id = [*lineage, f"{lineage[-1]}/{agent_id}"] if agent_id else lineage
            names = {"parent_run_id": ancestors[-1] if ancestors else None, "chain_id": lineage[0]}
            session = Session(run_id, self.origin, agent=dig(agent, "name"), detached=False, **names)
            session.model, session.is_live = dig(agent, "model_name"), False  # It is all in hand.
            if not agent_id and (listed := offered_tools(dig(agent, "tool_definitions"))):
                session.offered = {"shell": None, "step": None} | listed
            yield from _record(own_steps, session)


def _record(steps: list[tuple[_Step, float]], session: Session) -> Iterator[Item]:
    """A run with a clock needs a stop, or the time after it would count as its silence."""
    session.advance(next((at for _, at in steps if at), 0))
    ending = None
    for step, at in steps:
        if step.source == "user":
            session.start()
            session.hear([Prompt(said(step.message))], at)
        elif step.source == "agent":
            answer, results = _turn(step)
            is_final = len(answer) == 1 and bool(session.now)
            ending = stop_for(step.extra and step.extra.stop_reason) or (
                Stop("natural") if is_final else None
            )
            session.hear([*answer, *results], at, ending)
            session.settle()
    session.ending = ending or (Stop(None) if session.now else None)
    return session.finish()


def _turn(step: _Step) -> tuple[list[Part], list[Part]]:
    """The model's answer with its calls, and their results."""
    text = text_of(step.message)
    calls = [Call(call.tool_call_id, call.function_name, call.arguments) for call in step.tool_calls or ()]
    results = (step.observation and step.observation.results) or []
    if not calls and (seen := [result for result in results if result.content is not None]):
        calls = [_call_in_text(text)]
        content = seen[0].content if len(seen) == 1 else [result.content for result in seen]
        results = [_Result(None, content, seen[-1].extra)]
    if len(results) == 1 and results[0].source_call_id is None:
        results *= len(calls)  # the commands of one step share one terminal
    extra = step.extra if len(calls) == 1 else None
    return (
        [Answer(text, model=step.model_name, usage=step.metrics), *calls],
        [Result(one.source_call_id, one.content, _error_flag(one.extra, extra)) for one in results],
    )


def _call_in_text(text: str) -> Call:
    """The message is what was observed. Its commands stand for it, as the reasoning around them varies."""
    tagged = text.partition("<commands>")[2].partition("</commands>")[0]
    written = dig(parse_container(text), "commands") or tagged or text.split("```")[1::2]
    return Call(None, "shell", {"command": written}) if written else Call(None, "step", text)


def _read_step(value: object, path: str) -> tuple[_Step, float]:
    step = shaped(value, _Step, path)
    step.source = step.source.strip().lower()
    if step.source not in _SOURCES:
        raise InvalidEvent(f"expected one of {', '.join(_SOURCES)}", f"{path}.source")
    step.metrics = read_usage(step.metrics, f"{path}.metrics", dig(step.metrics, "extra"))
    return step, transcript_time(step.timestamp, f"{path}.timestamp")


def _error_flag(*extras: _Extra | None) -> bool | None:
    flags = (flag for extra in extras if extra for flag in (extra.is_error, extra.tool_result_is_error))
    return next((flag for flag in flags if isinstance(flag, bool)), None)
