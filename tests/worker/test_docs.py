"""docs/running.md against the worker that it describes."""

import re
import shlex

import click
import orjson

from runvitals.streams.cli.worker import command
from runvitals.streams.worker.intake import Intake
from runvitals.streams.worker.pipeline import Pipeline
from runvitals.streams.worker.status import Watchdog
from tests.support.doc_examples import ROOT, example, examples
from tests.support.processes import run_command
from tests.support.workers import Worker
from tests.worker.records import KAFKA, new_output

PAGE = "docs/running.md"
TEXT = (ROOT / PAGE).read_text()


def test_the_first_example_and_the_sample_reject(kafka, topics, tmp_path):
    echo, publish, watch = map(shlex.split, examples(PAGE, "sh")[2].code.splitlines())
    (tmp_path / echo[-1]).write_text(echo[1])
    sample = orjson.loads(example(PAGE, "Rejects", "json"))

    with Worker(kafka, tmp_path):
        assert run_command(publish[1], tmp_path / publish[2], kafka=kafka).returncode == 0
        topics.send("r-2", type="action")
        topics.alerts.wait_for(run_id="r-1")
        reject = topics.rejects.wait_for(field=sample["field"], problem=sample["problem"])

    assert "r-1 loop blocked" in run_command(*watch[1:], "--no-follow", kafka=kafka).stdout
    assert list(reject) == list(sample)


def test_the_table_of_options_is_whole():
    listed = re.findall(r"^\| `(--[\w-]+)` \| `?(\w*)", TEXT, re.MULTILINE)
    options = [each for each in command.params if isinstance(each, click.Option)]

    assert dict(listed) == {option.opts[0]: option.envvar or "" for option in options}


def test_the_table_of_metrics_is_whole():
    table = TEXT.partition("| Metric | Meaning |")[2].partition("\n\n")[0]
    listed = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])}

    pipeline = Pipeline(KAFKA, None, new_output(), None)
    served = Watchdog(KAFKA, pipeline, Intake(KAFKA, pipeline)).collect()

    names = {family.name + "_total" * (family.type == "counter") for family in served}
    assert {name if name.startswith("runvitals_") else f"runvitals_worker_{name}" for name in listed} == names
