"""The embedded server's fold and store, in this process and on virtual time."""

from runvitals.streams.analysis.trends.question import Question
from runvitals.streams.analysis.trends.summing import sum_up
from runvitals.streams.log import Arrival
from runvitals.streams.server.backends.stored_fold import Delivery, StoredFold
from runvitals.streams.storage import incidents, runs
from runvitals.streams.storage.database import open_store
from runvitals.streams.storage.history import read_log
from runvitals.streams.storage.indexer import Indexer
from runvitals.streams.storage.retention import forget_before
from runvitals.streams.storage.store import Store
from runvitals.tables.policy import DEFAULT_POLICY
from runvitals.wire import event_from_fields

START = 1_800_000_000


class Embedded:
    def __init__(self, folder, policy=DEFAULT_POLICY, now=START):
        self.connection = open_store(folder)
        self.connection.execute("PRAGMA synchronous = OFF")
        self.store = Store(self.connection)
        self.now, self.policy = now, policy
        self.restart()

    def close(self):
        self.connection.close()

    def restart(self, after=0):
        self.now += after
        self.indexer = Indexer(self.store)
        self.stored_fold = StoredFold(self.indexer, self.policy)

    def turn(self, deliveries, until):
        is_stored = False
        try:
            with self.indexer.transaction():
                self.stored_fold.turn(deliveries, until)
            is_stored = True
        finally:
            self.stored_fold.settle(self.now, is_stored=is_stored)

    def wait(self, seconds):
        """With the server up, and so taking turns."""
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + 2.5)
            self.turn([], self.now)

    def send(self, *events):
        """One that is given as its fields is dated now."""
        events = [event_from_fields(e | {"ts": self.now}) if isinstance(e, dict) else e for e in events]
        self.turn([Delivery(events, self.now)], self.now)

    def mute(self, *mutes):
        with self.indexer.transaction():
            self.indexer.set_mutes(mutes, self.now)

    def forget_before(self, cutoff):
        """Returns the most rows that one transaction changed."""
        steps, goes_on, most = forget_before(self.indexer, cutoff, self.now), True, 0
        while goes_on:
            before = self.connection.total_changes
            with self.indexer.transaction():
                goes_on = next(steps, False)
            most = max(most, self.connection.total_changes - before)
        return most

    def changes(self):
        return [stored.change for stored in self.store.all_verdicts()]

    def verdicts(self, check):
        return [change.to for change in self.changes() if change.check == check]

    def groups(self):
        return {group: count for group, count in runs.count_runs(self.store).items() if count}

    def run(self, run_id):
        return runs.describe_runs(self.store, [runs.find_run(self.store, run_id)])[0]

    def listed(self, *terms, **conditions):
        page = runs.page_of_runs(self.store, runs.RunFilter(terms, **conditions), 100_000)
        assert sum(page.counts.values()) == len(page.runs)
        return [run.run_id for run in page.runs]

    def incidents(self):
        """The open ones, then the closed."""
        episodes = incidents.open_episodes(self.store) + incidents.closed_episodes(self.store, 100)
        return [incidents.describe_episode(self.store, episode, 500, {}) for episode in episodes]

    def trends(self, **question):
        return sum_up(self.store, Question(**question))


def stored_events(data):
    return [item.event for item in read_log(data) if isinstance(item, Arrival)]
