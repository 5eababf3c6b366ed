import pytest

from tests.across.fleet import Fleet


def family(cause="aborted", policy="", **child):
    fleet = Fleet(policy)
    fleet.start("parent")
    fleet.start("child", parent_run_id="parent", agent="helper", **child)
    fleet.at(10).stop("parent", cause)
    return fleet


@pytest.mark.parametrize(("stops_at", "story"), [(40, []), (41, [("orphaned", 40), ("cleared", 41)])])
def test_a_child_has_the_grace_to_stop(stops_at, story):
    fleet = family()
    fleet.at(stops_at).stop("child")
    assert fleet.story() == story


def test_the_record_is_the_childs_and_clears_when_it_falls_silent():
    fleet = family()
    orphaned, _ = fleet.incidents(until=2000)
    assert (orphaned.group, orphaned.run_id, orphaned.agent) == ("parent", "child", "helper")
    assert fleet.story(until=900) == fleet.story(until=2000) == [("orphaned", 40), ("cleared", 900)]


@pytest.mark.parametrize(
    "fleet",
    [
        family("natural"),
        family("done_tool"),
        family("approval"),
        family(detached=True),
        family(late_s=700),
        family(policy="orphaned = false"),
    ],
)
def test_these_leave_no_orphan(fleet):
    assert fleet.story() == []


def test_a_child_that_starts_later_has_its_own_grace_and_the_last_one_clears_it():
    fleet = family()
    fleet.at(20).stop("child")
    fleet.at(100).start("second", parent_run_id="parent")
    fleet.at(105).start("third", parent_run_id="parent")
    fleet.at(200).stop("second")
    fleet.at(210).stop("third")
    assert fleet.story() == [("orphaned", 130), ("cleared", 210)]


def test_a_parent_that_begins_afresh_has_its_children_back():
    fleet = family()
    fleet.at(50).start("parent")
    assert fleet.story() == [("orphaned", 40), ("cleared", 50)]


def test_after_a_resolution_only_a_further_orphan_is_news():
    fleet = family()
    fleet.at(50).resolve("children", "parent")
    fleet.at(60).start("second", parent_run_id="parent")
    assert fleet.story() == [("orphaned", 40), ("resolved", 50), ("orphaned", 90)]


def test_neither_a_handoff_nor_a_repeated_export_is_a_beginning():
    fleet = Fleet()
    fleet.start("parent", trace_id="trace")
    fleet.start("child", parent_run_id="parent", agent="triage")
    fleet.at(10).stop("parent", "aborted")
    fleet.at(30).start("child", agent="billing")
    fleet.start("parent", trace_id="trace", late_s=30)
    assert fleet.story() == [("orphaned", 40)]


def test_a_child_that_starts_hours_after_its_parent_was_aborted_is_an_orphan():
    fleet = Fleet()
    fleet.stop("parent", "aborted")
    fleet.at(10_000).start("child", parent_run_id="parent")
    assert fleet.story() == [("orphaned", 10_030)]
