"""Each recipe of docs/recipes.md, what its model is made to do, and what must come of that."""

from pathlib import Path

RECORDED = Path(__file__).with_name("recorded")

COMMON = ["opentelemetry-distro", "opentelemetry-exporter-otlp-proto-http"]
PACKAGES = {
    "strands": ["strands-agents[openai]>=1"],
    "adk": ["google-adk>=2"],
    "crewai": ["crewai", "openinference-instrumentation-crewai"],
    "smolagents": ["smolagents[openai]", "openinference-instrumentation-smolagents"],
    "claude": ["claude-agent-sdk", "openinference-instrumentation-claude-agent-sdk"],
    "openai": ["openai", "openinference-instrumentation-openai"],
    "anthropic": ["anthropic", "openinference-instrumentation-anthropic"],
    "openllmetry": ["langchain", "langchain-openai", "opentelemetry-instrumentation-langchain"],
}
"""Without a lower bound, a framework that pins OpenTelemetry is taken back to a release that did not."""

TOPICS = [
    "returns",
    "vouchers",
    "shipping",
    "sizes",
    "warranty",
    "invoices",
    "addresses",
    "accounts",
    "gifts",
    "repairs",
    "stores",
]
SCENES = {
    "healthy": [("search", {"query": topic}) for topic in TOPICS[:3]],
    "loop": [("search", {"query": "refund policy"})] * 8,
    "refund": [("refund_order", {"order_id": "A-17"})] * 2,
    "long": [
        ("search", {"query": f"{topic} {where}"}) for where in ("at home", "abroad") for topic in TOPICS
    ],
}
SCENES["late loop"] = [*SCENES["long"], *(("search", {"query": topic}) for topic in TOPICS), *SCENES["loop"]]
ALARMS = {
    "healthy": set(),
    **dict.fromkeys(("loop", "late loop"), frozenset({"stuck_loop"})),
    "refund": {"unsafe_retry"},
    "long": {"bounded_stop"},
}
CASES = [(recipe, scene) for recipe in PACKAGES for scene in ("healthy", "loop", "refund")]
# Past smolagents' step cap, and past the 128 attributes that a span keeps by default.
CASES += [("smolagents", "long"), ("openai", "late loop"), ("anthropic", "late loop")]
CUT_SHORT = {("crewai", "loop"): 5, ("smolagents", "long"): 20}
"""By the framework itself, after so many calls."""


def recording(recipe, scene):
    return RECORDED / f"{recipe}-{scene.replace(' ', '-')}.jsonl.gz"


def check(recipe, scene, changes):
    """`changes` are all the verdict changes of one run of that scene, as fields."""
    alarms = {change["to"] for change in changes if change["severity"] in ("warning", "critical")}
    last = {change["check"]: change for change in changes}
    follows = {"undelivered", "indeterminate"} if ALARMS[scene] else set()

    assert len({change["run_id"] for change in changes}) == 1
    assert ALARMS[scene] <= alarms <= ALARMS[scene] | follows, alarms
    assert (last["loop"]["to"], last["loop"]["agent"]) == ("ended", "support")
    calls = CUT_SHORT.get((recipe, scene), len(SCENES[scene]))
    assert last["loop"]["evidence"]["step"] - calls in (0, 1)  # smolagents ends by a call
