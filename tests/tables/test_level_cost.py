"""An event costs about the same under a large policy, and in a large family."""

import pytest

from runvitals.events import Action, RunStarted, RunStopped
from runvitals.tables.engine import Engine
from runvitals.tables.policy import build_policy
from tests.support.caps import cpu_s_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["tool{}", "tool{}_*"])
def test_an_action_under_1400_tool_sections(name):
    def cost(sections):
        policy = build_policy({"tool": {name.format(number): {"timeout_s": 9} for number in range(sections)}})

        def work():
            engine = Engine(policy)
            for step in range(5000):
                call = Action(
                    run_id="r", ts=1, tool=f"other{step % 6}", signature=str(step), result=str(step)
                )
                engine.feed(call, 1)
                engine.runs.packed("r")

        return cpu_s_of(work)

    assert cost(1400) < 3 * cost(1)


def test_a_start_among_6000_children_of_a_stopped_parent():
    def cost_of_each(children):
        def work():
            engine, incidents = Engine(), []
            engine.feed(RunStopped(run_id="parent", ts=1, cause="aborted"), 1)
            for number in range(children):
                at = 2 + number / 10
                engine.feed(RunStarted(run_id=str(number), ts=at, parent_run_id="parent"), at)
                incidents += engine.advance(at)
            assert "orphaned" in [incident.to for incident in incidents]

        return cpu_s_of(work) / children

    assert cost_of_each(6000) < 2 * cost_of_each(600)
