"""One run on virtual time, for tests that read as timelines. Times are seconds from the start."""

from runvitals.tables.fold import RunFold
from runvitals.tables.policy import parse_policy
from runvitals.times import parse_time
from runvitals.wire import TIME_FIELDS, event_from_fields

START = parse_time("2026-03-01T09:00:00Z")


class Timeline:
    """`run.lease(...)`, `run.heartbeat()` and so on send the event of that type, now."""

    def __init__(self, policy=""):
        self.policy = parse_policy(policy)
        self.now = 0
        self.state = None
        self.changes = []

    def __getattr__(self, event_type):
        return lambda **fields: self.send(event_type, **fields)

    def send(self, event_type, clockless=False, **fields):
        fields = {"type": event_type, "run_id": "run", "ts": self.now} | fields
        fields |= {name: START + fields[name] for name in TIME_FIELDS if fields.get(name) is not None}
        event = event_from_fields(fields | {"ts": 0} if clockless else fields)
        self.state = RunFold(self.policy).apply(self.state, event, START + self.now, self.changes)

    def calls(self, signatures, **fields):
        """One action for each letter. A callable field is given the run's count of actions so far."""
        for signature in signatures:
            count = self.state.task.steps if self.state else 0
            values = {name: value(count) if callable(value) else value for name, value in fields.items()}
            self.action(tool=f"tool_{signature}", signature=signature, **values)

    def at(self, seconds):
        """Let time pass, and tick as a worker would."""
        self.now = seconds
        if self.state is not None:
            self.state = RunFold(self.policy).tick(self.state, START + seconds, self.changes)
        return self

    def records(self, check, subject=None):
        return [change for change in self.changes if (change.check, change.subject) == (check, subject)]

    def last(self, check, subject=None):
        return self.records(check, subject)[-1]

    def verdict(self, check, subject=None):
        records = self.records(check, subject)
        return records[-1].to if records else None

    def history(self, check, subject=None):
        return [change.to for change in self.records(check, subject)]

    def dated(self, check, subject=None):
        """The latest verdict, and when it became true."""
        change = self.last(check, subject)
        return change.to, round(parse_time(change.at) - START, 3)


def fresh(count):
    return f"new-{count}"
