"""Real frameworks and exporters, sending to a real `runvitals serve`."""

import asyncio
from contextlib import suppress

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    ModelResponse,
    ModelRetry,
    TextPart,
    Tool,
    ToolCallPart,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from tests.support import node
from tests.support.doc_examples import example, run_python
from tests.support.processes import eventually
from tests.support.server import Server

pytestmark = pytest.mark.slow

PLANTED = "s3cr3t"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("otlp")) as started:
        yield started


def search(query: str):
    return f"{PLANTED}: all that is known about {query}"


def broken(query: str):
    raise ValueError(PLANTED)


def fussy(query: str):
    raise ModelRetry(PLANTED)


def refund(query: str):
    raise ApprovalRequired


def run_agent(server, calls, processor=BatchSpanProcessor, **settings):
    """The run's alarms, and its last `stop` verdict."""
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    provider.add_span_processor(
        processor(OTLPSpanExporter(f"{server.url}/v1/traces", compression=Compression.Gzip))
    )
    replies = iter(
        [*(ToolCallPart(name, {"query": f"{PLANTED} {query}"}) for name, query in calls), TextPart("ok")]
    )
    agent = Agent(
        FunctionModel(lambda messages, info: ModelResponse([next(replies)])),
        name="researcher",
        tools=[search, broken, fussy, refund, Tool(search, name="pay", requires_approval=True)],
        output_type=[str, DeferredToolRequests],
        capabilities=[
            Instrumentation(settings=InstrumentationSettings(tracer_provider=provider, **settings))
        ],
    )
    with suppress(UsageLimitExceeded, ValueError):
        asyncio.run(agent.run(PLANTED, usage_limits=UsageLimits(request_limit=8)))
    provider.shutdown()
    return outcome(server, f"{kept.get_finished_spans()[0].context.trace_id:032x}")


def outcome(server, run_id):
    stops = eventually(lambda: [each for each in server.verdicts(run_id) if each["check"] == "stop"])
    raised = [each["to"] for each in server.verdicts(run_id) if each["severity"] in ("warning", "critical")]
    return raised, stops[-1]["to"], stops[-1]["evidence"].get("cause"), stops[-1]["agent"]


@pytest.mark.parametrize("processor", [BatchSpanProcessor, SimpleSpanProcessor])
@pytest.mark.parametrize(
    ("calls", "raised", "stop", "cause"),
    [
        ([("search", n) for n in range(6)], [], "finished", "natural"),
        ([("search", "same")] * 5, ["stuck_loop", "undelivered"], "undelivered", "natural"),
        ([("search", n) for n in range(20)], ["bounded_stop"], "bounded_stop", "step_cap"),
        ([("search", 1), ("pay", 1)], [], "uncertain", None),
        ([("refund", 1)], [], "uncertain", None),
        ([("broken", 1)], ["failed"], "failed", "tool_error"),
        ([("fussy", 1), ("search", 1)], [], "finished", "natural"),
    ],
    ids=["healthy", "loop", "step cap", "approval", "approval in a tool", "tool error", "survived error"],
)
def test_pydantic_ai(server, processor, calls, raised, stop, cause):
    assert run_agent(server, calls, processor) == (raised, stop, cause, "researcher")


def test_with_content_off_a_loop_cannot_be_seen_and_none_is_invented(server):
    assert run_agent(server, [("search", "same")] * 5, include_content=False)[:2] == ([], "finished")


def test_no_content_reaches_the_store_or_the_log(server):
    run_agent(server, [("search", 1), ("fussy", 1), ("broken", 1)])
    kept = b"".join(path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    assert b"fussy" in kept
    assert PLANTED.encode() not in kept


JAVASCRIPT = """
import { ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";

const exporter = new OTLPTraceExporter({ url: process.env.URL, compression: process.env.COMPRESSION });
const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
const tracer = provider.getTracer("test");
const root = tracer.startSpan("invoke_agent", {
  attributes: { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "browser" },
});
const attributes = {
  "gen_ai.operation.name": "execute_tool",
  "gen_ai.tool.name": "click",
  "gen_ai.tool.call.arguments": '{"on":"next"}',
  "gen_ai.tool.call.result": "cut in half: 🙂".slice(0, -1),
};
const inRoot = trace.setSpan(ROOT_CONTEXT, root);
for (let n = 0; n < 5; n++) tracer.startSpan("click", { attributes }, inRoot).end();
root.end();
await provider.shutdown();
console.log(root.spanContext().traceId);
"""


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_javascript_exporter(server, compression):
    script = (node.node(), "--input-type=module", "-e", JAVASCRIPT)
    trace_id = node.run(*script, URL=f"{server.url}/v1/traces", COMPRESSION=compression).strip()
    assert outcome(server, trace_id) == (["stuck_loop", "undelivered"], "undelivered", "natural", "browser")


def test_the_example_in_the_docs(server, tmp_path):
    known = {each["run_id"] for each in server.verdicts()}
    run_python(example("docs/opentelemetry.md", "Example"), tmp_path, RUNVITALS_URL=server.url)
    (run_id,) = eventually(lambda: {each["run_id"] for each in server.verdicts()} - known)
    assert outcome(server, run_id) == (["stuck_loop", "undelivered"], "undelivered", "natural", "researcher")
