"""Runs each recipe's real package on a mock model: python -m tests.recipes [--record] [RECIPE...]

Each is installed under .cache/recipes, apart from the others, and exports to a real `runvitals serve`.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import traceback
from base64 import b64decode
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.hooks.programs.__main__ import in_namespace
from tests.hooks.programs.launching import has_only_loopback
from tests.recipes.cases import CASES, COMMON, PACKAGES, RECORDED, SCENES, check, recording
from tests.recipes.mock_model import MockModel
from tests.support.doc_examples import examples
from tests.support.local_http import LocalHttp
from tests.support.paths import ROOT
from tests.support.processes import eventually
from tests.support.server import Server

AGENTS = Path(__file__).with_name("agents")


def installed(recipe):
    folder = ROOT / ".cache/recipes" / recipe
    if not (folder / "bin/opentelemetry-instrument").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *COMMON, *PACKAGES[recipe]], check=True)
    return folder / "bin"


def variables(model, collector, home):
    """Those of the page, and those that lead to the mock."""
    documented = dict(re.findall(r"export (\w+)=(\S+)", examples("docs/recipes.md", "sh")[0].code))
    return documented | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector,
        "HOME": home,
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "mock"),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{model}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), model),
        **dict.fromkeys(("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK"), "true"),
        **dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "HF_HUB_OFFLINE"), "1"),
        "CREWAI_TRACING_ENABLED": "false",
    }


def run(recipe, scene, record):
    programs, exports = installed(recipe), []
    with tempfile.TemporaryDirectory() as home, Server(home) as server:

        def pass_on(request):
            exports.append(request.body)
            answer = server.request(
                "POST", request.path, request.body, {"Content-Type": "application/x-protobuf"}
            )
            return answer.status, answer.body

        with MockModel(SCENES[scene]) as model, LocalHttp(pass_on) as collector:
            done = subprocess.run(
                ["opentelemetry-instrument", "python", AGENTS / f"with_{recipe}.py"],
                env=variables(model.url, collector.url, home) | {"PATH": f"{programs}:/usr/bin:/bin"},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=300,
            )
        assert done.returncode == 0, done.stderr[-3000:]
        if record:
            RECORDED.mkdir(exist_ok=True)
            lines = "".join(f"{as_json(export, home)}\n" for export in exports)
            recording(recipe, scene).write_bytes(gzip.compress(lines.encode(), mtime=0))
        eventually(lambda: server.verdicts(to="ended"), server.output)
        check(recipe, scene, server.verdicts())


def as_json(export, home):
    """OTLP's JSON, without this machine's paths."""
    text = json.dumps(
        MessageToDict(ExportTraceServiceRequest.FromString(export), use_integers_for_enums=True)
    )
    text = re.sub(r'(?<=Id": ")[\w+/]+=+(?=")', lambda found: b64decode(found[0]).hex(), text)
    for folder in ((ROOT / ".cache").resolve(), ROOT.resolve(), home, sys.base_prefix):
        text = text.replace(str(folder), "")
    return text


def main(arguments):
    recipes, failed = set(arguments) - {"--record"} or PACKAGES, 0
    if not has_only_loopback():
        for recipe in recipes:
            installed(recipe)
        # With no network, so that no package can report home.
        return in_namespace(sys.executable, "-m", __package__, *arguments)
    for recipe, scene in CASES:
        if recipe in recipes:
            try:
                run(recipe, scene, "--record" in arguments)
                print(f"{recipe}, {scene}: passed", flush=True)
            except Exception:
                failed += 1
                print(f"{recipe}, {scene}: FAILED\n{traceback.format_exc(-1)}", flush=True)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
