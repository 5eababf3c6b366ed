"""TypeScript's digests equal Python's: on the shared vectors, and on seeded mixtures of their pieces."""

import json
import random
import re

import pytest

from runvitals.digests import Digester
from tests.digests import wordings
from tests.support.node import node, run
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

VECTORS = json.loads((ROOT / "tests/digests/vectors.json").read_text())
PHRASES = [
    phrase
    for step in VECTORS["steps"]
    for text in (step.get("result"), json.dumps(step["arguments"]))
    if isinstance(text, str)
    for phrase in re.split(r"\n|: ", text)
]
# Where the two languages' strings and regular expressions differ.
TRAPS = [
    "🙂" * 40,
    "🙂" * 290,
    "İ",
    "ß",
    "\u2028",
    "\u00a0",
    "\x1c",
    "\r",
    "\u0663 s",
    "é5s",
    "\ud83d",
    "\\n",
]
NAMES = ["error", "ok", "exit_code", "content", "type", "text", "took_ms", "cmd", "10", "9", "__proto__"]
NAMES += ["label", "timeout_s", "success", "created_at", "ts", "step"]
AT = max(step.get("at", 0) for step in VECTORS["steps"])


def random_value(rng, depth=0):
    kind = rng.random()
    if kind < 0.6 or depth > 2:
        pieces = [rng.choice(TRAPS if rng.random() < 0.2 else PHRASES) for _ in range(rng.randint(0, 4))]
        return rng.choice(["", " ", ": ", "\n"]).join(pieces)
    if kind < 0.7:
        return rng.choice([None, True, False, 0, 1, -2.5, 1e-7, "text", {}])
    members = [random_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    return members if kind < 0.8 else {rng.choice(NAMES): member for member in members}


def random_step(rng):
    arguments = random_value(rng)
    result = rng.choice([random_value(rng), random_value(rng), json.dumps(random_value(rng)), arguments])
    flag = rng.choice([{}, {}, {}, {"error": True}, {"error": False}])
    return {"tool": "tool", "arguments": arguments, "result": result, "at": rng.choice([0, AT]), **flag}


def in_typescript(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    return json.loads(run(node(), "test/support/digest-cases.ts", folder / "cases.json"))


@pytest.fixture(scope="module")
def digests(tmp_path_factory):
    return in_typescript(VECTORS, tmp_path_factory.mktemp("vectors"))


@pytest.mark.parametrize(
    ("section", "field"),
    [
        ("normalizers", "normalizer"),
        ("canonical", "digest"),
        ("signatures", "signature"),
        ("steps", "expect"),
    ],
)
def test_the_shared_vectors(digests, section, field):
    pairs = zip(VECTORS[section], digests[section], strict=True)
    assert [vector for vector, digest in pairs if digest != vector[field]] == []


def test_the_shared_messages(digests):
    expected = [(vector["reply"], vector["user_input"]) for vector in VECTORS["messages"]]
    assert list(zip(digests["replies"], digests["inputs"], strict=True)) == expected


def test_wordings_and_mixtures_of_the_vectors(tmp_path):
    rng, digester = random.Random(1), Digester(VECTORS["key"])
    steps = wordings.STEPS + [random_step(rng) for _ in range(4000)]
    for step, digests in zip(
        steps, in_typescript(VECTORS | {"steps": steps}, tmp_path)["steps"], strict=True
    ):
        expected = digester.step(
            step["tool"], step["arguments"], step["result"], error=step.get("error"), at=step.get("at")
        )
        assert dict.fromkeys(expected._fields) | digests == expected._asdict() | {"normalizer": None}, step
