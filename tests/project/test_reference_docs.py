"""The reference pages say what the code does."""

import json
import re
import shlex
import subprocess

import msgspec
import pytest

from runvitals.events import EVENT_TYPES, Event
from runvitals.streams.cli.main import SUMMARIES
from runvitals.tables.checks import CHECKS, RUN_CHECKS
from runvitals.tables.policy import DEFAULT_POLICY, parse_policy
from runvitals.tables.policy.rules import RETIRED_SETTINGS, JobSchedule, ToolRules
from runvitals.wire import decode_event
from tests.support.doc_examples import example, examples
from tests.support.paths import EXAMPLE_POLICY, ROOT
from tests.support.processes import command_line

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def table_under(page, heading):
    """The cells of each row that begins with a name, by that name."""
    section = re.search(rf"^## {heading}.*?(?=^#|\Z)", (ROOT / page).read_text(), re.M | re.S)[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*)\|$", section, re.M)
    return {name: [cell.strip() for cell in cells.split("|")] for name, cells in rows}


def output_of(command):
    program = command_line(*shlex.split(command)[1:])
    return subprocess.run(program, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_every_event_type_is_listed_with_its_fields():
    listed = table_under("docs/events.md", "Types")
    assert listed.keys() == EVENT_TYPES.keys()
    for name, (_, cell) in listed.items():
        fields = [
            f for f in msgspec.structs.fields(EVENT_TYPES[name]) if f.name not in Event.__struct_fields__
        ]
        assert set(re.findall(r"\*\*`(\w+)`", cell)) == {field.name for field in fields if field.required}
        assert set(re.findall(r"`(\w+)`", cell)) == {field.name for field in fields}
    assert decode_event(example("docs/events.md", "Events", "json").encode()).run_id == "r-17"


@pytest.mark.parametrize("check", CHECKS)
def test_every_verdict_is_listed_with_its_severity(check):
    listed = table_under(f"docs/{'verdicts' if check in RUN_CHECKS else 'incidents'}.md", f"`{check}`")
    defaults = {row: severity for row, severity in CHECKS[check].rows.items() if ":" not in row}
    assert {verdict: cells[0].split(",")[0] for verdict, cells in listed.items()} == defaults


@pytest.mark.parametrize(
    ("headings", "usual"),
    [
        (["Settings", "Settings for incidents"], DEFAULT_POLICY.defaults),
        (["Tools"], ToolRules()),
        (["Schedules"], JobSchedule()),
    ],
    ids=["rules", "tools", "schedules"],
)
def test_every_setting_is_listed_with_its_default(headings, usual):
    rows = [row for heading in headings for row in table_under("docs/policy.md", heading).items()]
    listed = {name: json.loads(cells[0].strip("`").replace("none", "null")) for name, cells in rows}
    assert listed == {
        name: value
        for name, value in msgspec.structs.asdict(usual).items()
        if name not in ("severity", *RETIRED_SETTINGS)
    }


def test_the_policy_examples_load():
    whole, tools, schedules, severities = (each.code for each in examples("docs/policy.md", "toml"))
    assert whole == EXAMPLE_POLICY.read_text()
    assert not parse_policy(tools).tool_rules("invoice_check").loop
    assert parse_policy(schedules).schedules["nightly-export"].matches("exporter", None, None)
    cases = {row for rows in parse_policy(severities).defaults.severity.values() for row in rows}
    assert cases == {row for check in RUN_CHECKS.values() for row in check.rows if ":" in row}


def test_the_example_record_is_real():
    replayed = output_of("runvitals replay docs/examples/runs.ndjson --json")
    assert json.loads(example("docs/verdicts.md", "The record", "json")) in map(
        json.loads, replayed.splitlines()
    )


def test_the_example_incident_is_real():
    command, promised = (example("docs/incidents.md", "Incidents", kind) for kind in ("sh", "text"))
    assert promised in output_of(command)


@pytest.mark.slow
def test_every_command_is_listed_and_the_examples_run():
    page = (ROOT / "docs/commands.md").read_text()
    assert set(re.findall(r"^\| \[?`([a-z]+)", page, re.M)) == set(SUMMARIES)
    blocks = [*examples("docs/commands.md", "sh"), *examples("docs/policy.md", "sh")]
    outputs = [output_of(command) for block in blocks for command in block.code.splitlines()]
    assert all("market-brief" in output for output in outputs)
    assert example("docs/commands.md", "explain", "text") in "".join(outputs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
