"""The vectors pin version 3 for every language. A change that breaks one needs a new version."""

import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from runvitals.digests import UNKNOWN, Digester, Normalizer, canonical_json

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def each(section):
    return pytest.mark.parametrize("case", VECTORS[section], ids=lambda case: case.get("name"))


def digester_for(case):
    tools = {case["tool"]: Normalizer(**case["normalizer"])} if "normalizer" in case else None
    return Digester(VECTORS["key"], tools)


def clock_and_access(case):
    return {name: case.get(name) for name in ("at", "access")}


@each("normalizers")
def test_normalizer_name(case, monkeypatch):
    monkeypatch.delenv("RUNVITALS_DIGEST_KEY", raising=False)
    tools = {tool: Normalizer(**settings) for tool, settings in case["tools"].items()}
    assert Digester(case["key"], tools).normalizer == case["normalizer"]


@each("canonical")
def test_canonical_json(case):
    value = json.loads(case["json"])
    assert (canonical_json(value), digester_for(case).digest(value)) == (case["canonical"], case["digest"])


@each("signatures")
def test_signature(case):
    assert (
        digester_for(case).begin(case["tool"], case["arguments"], at=case.get("at")).signature
        == case["signature"]
    )


@each("steps")
def test_step(case):
    result, error = case.get("result", UNKNOWN), case.get("error")
    digests = digester_for(case).step(
        case["tool"], case["arguments"], result, error=error, **clock_and_access(case)
    )
    assert digests._asdict() == dict.fromkeys(digests._fields) | case["expect"] | {"normalizer": ANY}


@each("messages")
def test_message(case):
    digester, message = digester_for(case), case["message"]
    assert (digester.reply(message), digester.user_input(message)) == (case["reply"], case["user_input"])
