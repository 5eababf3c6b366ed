"""Imported events have the same ids each time, so every step counts once."""

import json
from pathlib import Path

import pytest

from runvitals.digests import Digester
from runvitals.events import Action, ModelCall
from runvitals.streams.importing.formats import read_items
from runvitals.streams.importing.importer import Origin
from runvitals.tables.fold import RunFold
from runvitals.tables.policy import DEFAULT_POLICY
from tests.support.transcripts import (
    RECORDED,
    START,
    Imported,
    anthropic,
    atif,
    claude_code,
    json_lines,
    openai,
    otlp,
)


def pages(count, first=0):
    return [("read", {"page": page}, f"what page {page} has to say") for page in range(first, first + count)]


def events_without_ids(steps):
    return [
        {"type": "action", "run_id": "r", "ts": START + number, "tool": tool, "signature": str(arguments)}
        for number, (tool, arguments, _) in enumerate(steps)
    ]


WRITERS = {
    "a session": lambda steps: claude_code(anthropic(steps)),
    "a chat": lambda steps: [{"id": "c", "messages": openai(steps)}],
    "a trajectory": lambda steps: [atif(steps)],
    "spans": lambda steps: [otlp(steps)],
    "events with no ids": events_without_ids,
}


def counted(*sendings, kind=Action):
    """The events of that kind that the fold takes for new, when sendings come 20 minutes apart."""
    runs, new = {}, []
    for number, events in enumerate(sendings):
        for event in events:
            run = RunFold(DEFAULT_POLICY).apply(runs.get(event.run_id), event, START + 1200 * number, [])
            runs[event.run_id] = run
            new += [event] if isinstance(event, kind) and not run.resent else []
    return new


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_a_long_source_that_is_sent_twice_counts_once(read, name):
    first, second = (read(WRITERS[name](pages(1100)), numbers_events=True).events for _ in range(2))
    assert len(counted(first, second)) == 1100


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("sent_before", [1, 3, 20])
def test_a_source_that_has_grown_adds_only_its_new_steps(read, name, sent_before):
    sendings = [read(WRITERS[name](pages(count)), numbers_events=True).events for count in (sent_before, 30)]
    assert len(counted(*sendings)) == 30


@pytest.mark.parametrize("scene", ["claude-code/exit-and-resume", "codex/looping", "gemini-cli/healthy"])
@pytest.mark.parametrize("kind", [Action, ModelCall])
@pytest.mark.slow
def test_a_session_may_be_sent_at_any_line_then_followed_and_then_sent_whole(read, scene, kind):
    [path] = (RECORDED / scene).glob("*.jsonl")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    whole, entries = read(lines).events, [(line, number, 0, 0) for number, line in enumerate(lines, 1)]
    followed = [item.event for item in read_items(entries, Origin("f", "f", Digester(), live=True), None)]
    for length in range(1, len(lines)):
        sendings = read(lines[:length]).events, followed, whole
        assert len(counted(*sendings, kind=kind)) == len(counted(whole, kind=kind)) > 0, length


def test_followed_spans_are_sent_without_waiting_for_the_end():
    def entries():
        yield otlp(pages(3)), 1, 0, 0
        raise AssertionError("it waited for another line")

    items = read_items(entries(), Origin("f", "f", Digester(), live=True), None)
    assert any(isinstance(item.event, Action) for item in items)


def test_different_chats_under_one_run_id_all_count(read):
    first, second = (read([openai(pages(12, first))]).events for first in (0, 100))
    assert counted(first, second, kind=object) == first + second


def test_equal_trials_of_one_task_all_count_but_a_file_named_twice_does_not():
    for name in ("trial-1.json", "trial-2.json"):
        Path(name).write_text(json_lines(WRITERS["a chat"](pages(3))))
    assert len(counted(Imported("trial-1.json", "trial-2.json", "trial-1.json").events)) == 6


def test_an_events_own_id_is_kept(read):
    [event] = read([events_without_ids(pages(1))[0] | {"id": "mine"}], numbers_events=True).events
    assert event.id == "mine"


def test_a_policy_counts_from_before_a_range_but_not_from_after_it(read):
    policies = [{"type": "policy", "v": 1, "document": {}, "observed_at": at} for at in (5, 15, 25)]
    assert [item.observed_at for item in read(policies, since=10, until=20).items] == [5, 15]
