"""Starts each real program in a home of its own, with a mock for its model."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.paths import CACHE

PACKAGES = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "@google/gemini-cli@0.72.0")
INSTALLED = CACHE / "agent-programs"
PROMPT = "Do the task."

_CODEX_SETTINGS = """\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
    "tools": {"allowed": ["run_shell_command"]},
    # Its own detector would end a loop before the hook could be seen to.
    "model": {"disableLoopDetection": True},
}


def install():
    """They are large, and not ours to ship, so they go to the cache."""
    INSTALLED.mkdir(parents=True, exist_ok=True)
    options = ["--no-audit", "--no-fund", "--prefer-offline", "--silent"]
    subprocess.run(["npm", "install", "--prefix", INSTALLED, *options, *PACKAGES], check=True)


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class Home:
    """All that one program sees of the machine: this folder, and the variables in `environment`."""

    def __init__(self, program, folder, model_url):
        self.program = program
        self.folder = Path(folder)
        self.work = self.folder / "work"
        for name in ("work", "tmp", ".claude", ".codex", ".gemini"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / ".codex/config.toml").write_text(_CODEX_SETTINGS.format(url=model_url))
        (self.folder / ".gemini/settings.json").write_text(json.dumps(_GEMINI_SETTINGS))
        self.environment = {
            "PATH": os.pathsep.join([str(Path(shutil.which("node")).parent), "/usr/bin", "/bin"]),
            "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(self.folder / "tmp"),
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "mock",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "GEMINI_API_KEY": "mock",
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def use_direct_calls(self):
        """Codex's default model writes scripts, and this one does not."""
        settings = self.folder / ".codex/config.toml"
        settings.write_text(f'model = "gpt-5.5"\n{settings.read_text()}')

    def open_shop(self):
        """Gives the program the MCP server in shop.py."""
        self.ledger = self.folder / "ledger"
        shop = {
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("shop.py")), str(self.ledger)],
        }
        (self.folder / ".claude.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
        with (self.folder / ".codex/config.toml").open("a") as file:
            settings = shop | {"default_tools_approval_mode": "approve"}
            print(
                "[mcp_servers.shop]",
                *(f"{k} = {json.dumps(v)}" for k, v in settings.items()),
                sep="\n",
                file=file,
            )
        gemini = self.folder / ".gemini/settings.json"
        gemini.write_text(
            json.dumps(json.loads(gemini.read_text()) | {"mcpServers": {"shop": shop | {"trust": True}}})
        )

    def run(self, *options, prompt=PROMPT):
        assert has_only_loopback(), "the real programs run only in a namespace with no network"
        binary, *arguments = {
            "claude-code": [
                *("claude", "-p", prompt, "--output-format", "json"),
                *("--permission-mode", "default", "--allowedTools", "Bash,Read,Agent,mcp__shop"),
            ],
            "codex": [
                *("codex", "exec", "--json", "--skip-git-repo-check"),
                *("--dangerously-bypass-hook-trust", prompt),
            ],
            "gemini": ["gemini", "-m", "gemini-2.5-flash", "-p", prompt],
        }[self.program]
        return subprocess.run(
            [INSTALLED / "node_modules/.bin" / binary, *arguments, *options],
            cwd=self.work,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
