import json

import pytest
from jsonschema import Draft202012Validator

from runvitals.schemas import event_schema, incident_schema, verdict_schema
from runvitals.tables.engine import judge
from runvitals.verdicts import encode_verdict
from runvitals.wire import encode_event
from tests.support.paths import EXAMPLE_RUNS, ROOT
from tests.support.random_history import HASTY_POLICY, random_history


@pytest.mark.parametrize(
    ("name", "generate"),
    [("event", event_schema), ("verdict", verdict_schema), ("incident", incident_schema)],
)
def test_the_published_schema_is_the_generated_one(name, generate):
    published = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    assert published == generate(), f"run: runvitals schema {name} > docs/schemas/{name}.json"
    Draft202012Validator.check_schema(published)


def test_real_events_and_verdicts_fit_their_schemas():
    history = random_history(0, 150)
    events, verdicts = Draft202012Validator(event_schema()), Draft202012Validator(verdict_schema())
    for line in [*EXAMPLE_RUNS.read_bytes().splitlines(), *(encode_event(*arrival) for arrival in history)]:
        events.validate(json.loads(line))
    for change in judge(history, HASTY_POLICY):
        verdicts.validate(json.loads(encode_verdict(change)))


@pytest.mark.parametrize("fault", [{"type": "tick"}, {"type": "action"}, {"ts": -1}, {"run_id": ""}])
def test_the_event_schema_refuses_what_the_program_does(fault):
    event = {"type": "heartbeat", "run_id": "r", "ts": 0} | fault
    assert not Draft202012Validator(event_schema()).is_valid(event)
