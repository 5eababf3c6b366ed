import dataclasses
import datetime
import enum
import json
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runvitals.digests import canonical_json
from runvitals.digests.canonical import tidied_json


@dataclasses.dataclass
class Row:
    b: int
    a: tuple


class Model(pydantic.BaseModel):
    name: str


class Colour(enum.StrEnum):
    RED = "red"


class Plain:
    def __init__(self):
        self.x = 1


class Hostile:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Row(1, (2.0,)), '{"a":[2],"b":1}'),
        (Model(name="n"), '{"name":"n"}'),
        (Colour.RED, '"red"'),
        ({"b", "a"}, '["a","b"]'),
        ({2: "x", None: "y"}, '{"2":"x","null":"y"}'),
        (b"\xff", '"/w=="'),
        (datetime.date(2026, 1, 2), '"2026-01-02"'),
        ([Decimal("1.10"), PurePosixPath("/a")], '["1.10","/a"]'),
        (float("nan"), '"NaN"'),
        (Plain(), '{"x":1}'),
        ([Hostile(), 1], '["<Hostile>",1]'),
    ],
    ids=lambda part: part if type(part) is str else "",
)
def test_values_that_json_lacks(value, text):
    assert canonical_json(value) == text


def test_an_iterator_is_left_for_its_owner():
    rows = (n for n in range(3))
    assert canonical_json(rows) == '"<generator>"'
    assert list(rows) == [0, 1, 2]


def test_a_cycle_ends():
    value = [1]
    value.append(value)
    assert canonical_json(value) == '[1,"<cycle>"]'


def test_shared_references_cannot_expand_without_end():
    value = []
    for _ in range(30):
        value = [value] * 100
    assert '"<cut>"' in canonical_json(value)


def test_a_number_too_long_for_decimal_is_written_in_hex():
    assert canonical_json(16**5000) == f'"0x1{"0" * 5000}"'


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text())
def test_numbers_and_text_survive_the_round_trip(number, text):
    assert json.loads(canonical_json({text: number}), parse_int=float) == {text: number}


@pytest.mark.parametrize(
    "text",
    ['{"b":[1.0,-0.0,0.25,1e3],"a":"\\u001f\\u007f\\u00e9\\b"}', f"[{10**30}]", "[" * 99 + "]" * 99],
)
def test_the_quick_way_through_json_text_writes_what_the_writer_does(text):
    assert tidied_json(text, dict) == (json.loads(text), canonical_json(json.loads(text)))


@pytest.mark.parametrize(
    "text", ["[1e-7]", "[1e21]", "[NaN]", '["\\ud83d"]', '{"\\ud83d\\ude42":1}', "[" * 101 + "1" + "]" * 101]
)
def test_the_quick_way_leaves_unusual_json_to_the_writer(text):
    assert tidied_json(text, dict) is None
