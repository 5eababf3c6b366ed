"""A few runs on a timeline, and the incidents that a replay of it gives."""

from runvitals.streams.analysis.replay.engine import Replay
from runvitals.streams.log import Arrival
from runvitals.tables.policy import parse_policy
from runvitals.times import parse_time
from runvitals.verdicts import Incident
from runvitals.wire import event_from_fields

START = 1_800_000_000  # 08:00 UTC


class Fleet:
    def __init__(self, policy=""):
        self._policy, self._arrivals, self.now = parse_policy(policy), [], 0

    def at(self, seconds):
        self.now = seconds
        return self

    def send(self, run_id, type_, late_s=0, **fields):
        event = {"type": type_, "run_id": run_id, "ts": START + self.now - late_s} | fields
        self._arrivals.append(Arrival(event_from_fields(event), START + self.now))

    def start(self, run_id, **fields):
        self.send(run_id, "run_started", **fields)

    def stop(self, run_id, cause="natural", **fields):
        self.send(run_id, "run_stopped", cause=cause, **fields)

    def call(self, run_id, tool="api", **fields):
        self.send(run_id, "action", tool=tool, signature="s", **fields)

    def fail(self, runs, error_class="down", **fields):
        for run_id in runs:
            self.call(run_id, error_class=error_class, **fields)

    def resolve(self, check, group):
        self.send("any run", "resolution", check=check, subject=group, by="on-call")

    def incidents(self, until=None):
        replay = Replay(self._policy, START + (until or self.now + 300), incidents=True)
        return [change for change in replay.run(self._arrivals) if isinstance(change, Incident)]

    def updates(self, until=None):
        replay = Replay(self._policy, START + (until or self.now + 300), incidents=True, updates=True)
        list(replay.run(self._arrivals))
        return replay.take_updates()

    def story(self, until=None):
        return [(incident.to, parse_time(incident.at) - START) for incident in self.incidents(until)]
