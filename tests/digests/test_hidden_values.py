"""Two values that differ must not get one digest, so what cannot be read whole gets none."""

import tracemalloc
from array import array
from http import HTTPStatus
from types import SimpleNamespace

import pytest

from runvitals.digests import Digester, Normalizer

digester = Digester("k")


class Response:
    def __init__(self, body):
        self.body = body

    def __repr__(self):
        return "<Response [200]>"


class Point:
    __slots__ = ("__y", "unset", "x")

    def __init__(self, x, y):
        self.x, self.__y = x, y


class Tag:
    def __repr__(self):
        return "<p>Refunds take a week.</p>"


class Matrix:
    shape = (5000, 1000)

    def tolist(self):
        return [[0.5] * 1000 for _ in range(5000)]


@pytest.mark.parametrize("value", [Response("a"), object(), iter([1]), {"pages": [Response("a")]}])
def test_a_repr_that_hides_the_value_gives_no_digest(value):
    assert digester.step("get", {"page": value}, value)[:3] == (None, None, None)
    assert digester.step("get", {}, value, error=True).error_class == "error"
    assert digester.reply(value) is None


class Page:
    def __repr__(self):
        return "Page(rows=[...])"


def test_a_repr_that_hides_a_part_gives_no_digest():
    for value in (SimpleNamespace(got=Response("a")), SimpleNamespace(db=object(), n=1), Page()):
        assert digester.step("get", {"page": value}, value)[:2] == (None, None)
    shown = SimpleNamespace(status=HTTPStatus.OK, text="Loading...", html="<b>Hi</b>")
    assert all(digester.step("get", {"page": shown}, shown)[:2])


def test_an_ignored_argument_hides_nothing():
    ignoring = Digester("k", {"get": Normalizer(ignore=["db"])})
    assert ignoring.begin("get", {"db": object(), "q": 1}) == digester.begin("get", {"q": 1})


def test_slots_and_markup_are_read():
    values = [Point(1, 2), Point(1, 2), Point(2, 2), Point(1, 3), Tag()]
    steps = [digester.step("move", [value], value) for value in values]
    assert steps[0] == steps[1]
    assert len({step.signature for step in steps} - {None}) == len({step.result for step in steps}) == 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: [0.5] * 5_000_000,
        lambda: (0.5,) * 5_000_000,
        lambda: array("d", [0.5]) * 5_000_000,
        lambda: "[" + "0.5," * 5_000_000 + "1]",
        lambda: bytes(40_000_000),
        Matrix,
    ],
)
def test_a_huge_value_gives_no_digest_and_is_never_copied(make):
    value = make()
    tracemalloc.start()
    step = digester.step("fit", {"points": value}, value)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert step[:2] == (None, None)
    assert peak < 1_000_000


def test_an_exact_digest_still_reads_all_of_a_long_list():
    zeros = [0] * 260_000
    assert digester.digest([*zeros, 1]) != digester.digest([*zeros, 2])
