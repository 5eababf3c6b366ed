"""What the tests of the adapters share."""

from runvitals.events import Action, ModelCall, RunStarted, RunStopped

SECRET = "hunter2"
"""Planted in every prompt, argument, result and exception."""

NO_UPLOADS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}
ROUTED = {"approver": "finance", "approval_timeout_s": 3600}


def starts(monitor):
    return [event for event in monitor.events if isinstance(event, RunStarted)]


def only_run_id(monitor):
    (run_id,) = {event.run_id for event in monitor.events}
    return run_id


def actions(monitor, run_id=None):
    return [event for event in monitor.events if isinstance(event, Action) and run_id in (None, event.run_id)]


def model_calls(monitor, run_id=None):
    return [
        event for event in monitor.events if isinstance(event, ModelCall) and run_id in (None, event.run_id)
    ]


def tokens(monitor, run_id=None):
    on_calls = sum(
        (call.input_tokens or 0) + (call.output_tokens or 0) for call in model_calls(monitor, run_id)
    )
    return on_calls + sum(action.tokens or 0 for action in actions(monitor, run_id))


def stops(monitor):
    return [(event.cause, event.detail) for event in monitor.events if isinstance(event, RunStopped)]


def alarms(monitor, run_id=None):
    return [change.to for change in monitor.alarms(run_id)]
