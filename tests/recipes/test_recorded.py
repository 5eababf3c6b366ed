"""The spans that `make recipes` recorded from each real package, as a file and as they came."""

import gzip
import json

import pytest
from click.testing import CliRunner

from runvitals.streams.cli.main import main
from runvitals.verdicts import encode_verdict
from tests.recipes.cases import CASES, PACKAGES, check, recording
from tests.support.paths import ROOT
from tests.support.spans import by_end, in_turn, judged


@pytest.mark.parametrize(("recipe", "scene"), CASES)
def test_a_replay_gives_the_verdict(recipe, scene):
    done = CliRunner().invoke(
        main, ["replay", "--json", str(recording(recipe, scene))], catch_exceptions=False
    )

    assert (done.exit_code, done.stderr) == (0, "")
    check(recipe, scene, list(map(json.loads, done.stdout.splitlines())))


@pytest.mark.parametrize("servers", [1, 2])
@pytest.mark.parametrize(("recipe", "scene"), [case for case in CASES if case[1] in ("healthy", "loop")])
def test_so_do_batches_of_a_few_spans_to_one_server_or_two(recipe, scene, servers):
    exports = map(json.loads, gzip.decompress(recording(recipe, scene).read_bytes()).splitlines())
    groups = (group for export in exports for group in export["resourceSpans"])
    spans = by_end(span for group in groups for scope in group["scopeSpans"] for span in scope["spans"])
    batches = [spans[first : first + 4] for first in range(0, len(spans), 4)]
    events = in_turn(*batches, servers=servers, recalls=servers > 1, resource={"service.name": "support"})

    check(recipe, scene, [json.loads(encode_verdict(change)) for change in judged(events)])


def test_the_page_names_what_is_installed():
    page = (ROOT / "docs/recipes.md").read_text()

    assert [name for names in PACKAGES.values() for name in names if name not in page] == []
