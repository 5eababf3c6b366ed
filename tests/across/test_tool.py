import pytest

from tests.across.fleet import Fleet


def test_the_fifth_run_opens_one_outage_that_outlasts_the_runs():
    fleet = Fleet()
    for number in range(40):
        fleet.at(number).fail([f"run-{number}"])
        fleet.stop(f"run-{number}")

    (outage,) = fleet.incidents(until=86_400)
    assert (outage.group, outage.run_id, outage.seq, outage.previous) == ("api", "run-4", 1, None)
    assert outage.evidence == {
        "tool": "api",
        "error_class": "down",
        "since": "2027-01-15T08:00:00Z",
        "runs": 5,
        "run_ids": [f"run-{number}" for number in range(5)],
    }
    assert fleet.story(until=10**6) == [("outage", 4), ("expired", 39 + 7 * 86_400)]


@pytest.mark.parametrize(("fifth_at", "story"), [(600, [("outage", 600)]), (600.5, [])])
def test_failures_count_within_the_window(fifth_at, story):
    fleet = Fleet()
    fleet.fail("abcd")
    fleet.at(fifth_at).fail("e")
    assert fleet.story() == story


def test_a_success_hides_the_failures_of_its_second_and_clears_from_its_start():
    fleet = Fleet()
    fleet.fail("abcde")
    fleet.at(10.1).fail("fghij")
    fleet.at(10.9).call("k", result="r")
    fleet.at(40).call("k", result="r")
    assert fleet.story() == [("outage", 0), ("cleared", 70)]


def test_a_relapse_before_it_clears_is_the_same_outage_and_a_later_one_carries_on_the_count():
    fleet = Fleet()
    for failing_at, success_at in ((0, 10), (30, 200), (300, 400)):
        fleet.at(failing_at).fail("abcde")
        fleet.at(success_at).call("a", result="r")
    assert fleet.story() == [("outage", 0), ("cleared", 260), ("outage", 300), ("cleared", 460)]
    assert [(one.seq, one.previous) for one in fleet.incidents()][2] == (3, "cleared")


@pytest.mark.parametrize(
    ("policy", "failure", "is_outage"),
    [
        ("", {"tool": "Bash"}, False),
        ("", {"tool": "run_shell_command"}, False),
        ("", {"tool": "shellfish_prices"}, True),
        ("[tool.Bash]\noutage = true", {"tool": "Bash"}, True),
        ('[tool."a*"]\noutage = false', {}, False),
        ("outage = false", {}, False),
        ("", {"error_class": "ToolDenied"}, False),
        ("", {"late_s": 601}, False),
        ("", {"late_s": 600}, True),
        ("", {"ts": 0}, False),
    ],
)
def test_which_failures_count(policy, failure, is_outage):
    fleet = Fleet(policy)
    fleet.fail("abcde", **failure)
    assert bool(fleet.story()) == is_outage


def test_a_denied_call_is_no_success_but_a_late_one_is():
    fleet = Fleet()
    fleet.fail("abcde")
    fleet.at(10).fail("f", "ToolBlocked")
    fleet.at(100).call("g", result="r", late_s=5000)
    assert fleet.story() == [("outage", 0), ("cleared", 160)]


def test_a_model_is_a_tool():
    fleet = Fleet('severity.tool.outage = "warning"')
    for run_id in "abcde":
        fleet.send(run_id, "model_call", model="large", error_class="RateLimitError")
    assert [(one.group, one.severity) for one in fleet.incidents()] == [("model:large", "warning")]


def test_a_resolved_outage_is_silent_until_the_tool_has_worked_and_failed_again():
    fleet = Fleet()
    fleet.fail("abcde")
    fleet.at(5).resolve("tool", "api")
    fleet.at(10).fail("fghij")
    fleet.at(20).call("a", result="r")
    fleet.at(100).fail("abcde")
    assert fleet.story() == [("outage", 0), ("resolved", 5), ("outage", 100)]


def test_an_open_outage_keeps_its_own_settings():
    fleet = Fleet("[task_class.hasty]\noutage_clear_s = 1")
    fleet.fail("abcde")
    fleet.at(1).start("f", task_class="hasty")
    fleet.fail("f")
    fleet.at(10).call("a", result="r")
    assert fleet.story() == [("outage", 0), ("cleared", 70)]
