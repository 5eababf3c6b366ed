"""Imports point down, and the fold has no way to read a clock or reach the world."""

import ast

import pytest

from tests.support.paths import ROOT

PURE_MODULES = """
    collections copy cronsim datetime difflib fnmatch functools hashlib heapq importlib itertools logging
    math msgspec operator orjson os.PathLike re struct tomllib types typing xxhash zlib zoneinfo
    runvitals.amounts runvitals.digests.sealing
    runvitals.errors runvitals.events runvitals.refusals runvitals.tables runvitals.times runvitals.verdicts
"""


def imported_by(folder):
    names = set()
    for path in [*(ROOT / folder).rglob("*.py")] or [folder]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert names or (ROOT / folder).is_file()
    return names


def within(names, packages):
    return {name for name in names for package in packages if f"{name}.".startswith(f"{package}.")}


@pytest.mark.parametrize(
    ("folder", "above"),
    [("sdk/python", ["runvitals.streams", "faust", "tests"]), ("streams", ["tests"])],
)
def test_imports_point_down(folder, above):
    assert within(imported_by(folder), above) == set()


def test_of_the_client_only_the_guard_imports_the_fold():
    parts = [part for part in (ROOT / "sdk/python").iterdir() if part.name not in ("__pycache__", "py.typed")]
    assert [part.name for part in parts if within(imported_by(part), ["runvitals.tables"])] == ["guard.py"]


def test_the_fold_imports_no_clock_no_io_and_no_faust():
    names = imported_by("tables")
    assert within(names, PURE_MODULES.split()) == names


# Each part of streams/ may import only those before it. Trends are queries, so they stand above the store.
STREAMS_LAYERS = """
    metrics listening sqlite_files terminal links log spilling importing testing notify worker
    analysis.document analysis.outputs analysis.replay storage analysis.calibrate analysis.trends
    server demo cli
"""


def test_imports_inside_streams_point_one_way():
    layers, streams = STREAMS_LAYERS.split(), ROOT / "streams"
    for part in [*streams.iterdir(), *(streams / "analysis").iterdir()]:
        if not part.name.startswith("__") and part.suffix != ".css" and part.name != "analysis":
            name = ".".join(part.relative_to(streams).with_suffix("").parts)
            above = [f"runvitals.streams.{layer}" for layer in layers[layers.index(name) + 1 :]]
            assert within(imported_by(part), above) == set(), name


def test_the_worker_knows_nothing_of_notifications():
    assert within(imported_by("streams/worker"), ["runvitals.streams.notify"]) == set()
