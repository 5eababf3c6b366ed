"""The events that hooks left on disk, judged again as a server would."""

from runvitals.events import EVENT_TYPES
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.tables.story import Story
from runvitals.wire import decode_event


class History:
    def __init__(self, events):
        self.events = events
        self._runs, self._timeline = {}, []
        for event in events:
            self._timeline.append(event)
            run = self._runs.get(event.run_id)
            self._runs[event.run_id] = RunFold(DEFAULT_POLICY).apply(run, event, event.ts, self._timeline)

    @classmethod
    def read(cls, folder):
        logs = sorted(folder.rglob("*.ndjson"))
        return cls([decode_event(line) for log in logs for line in log.read_bytes().splitlines()])

    def after_silence(self, seconds):
        for run in self._runs.values():
            RunFold(DEFAULT_POLICY).tick(run, self.events[-1].ts + seconds, self._timeline)
        return self

    def of(self, kind):
        return [event for event in self.events if type(event) is EVENT_TYPES[kind]]

    @property
    def verdicts(self):
        return [entry.to for entry in self._timeline if hasattr(entry, "to")]

    @property
    def alarms(self):
        return [one.to for one in self._timeline if getattr(one, "severity", "") in ("warning", "critical")]

    @property
    def stops(self):
        return [(stop.cause, stop.detail) for stop in self.of("run_stopped") if stop.cause != "approval"]

    @property
    def recoveries(self):
        """Of a session with one run."""
        story = Story(DEFAULT_POLICY)
        for event in self.events:
            story.feed(event, event.ts)
        return [(act.event.action, act.recovered) for act in story.guard_acts]
