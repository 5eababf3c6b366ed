"""`runvitals hook install`."""

import json
import shlex
import subprocess

import pytest
from click.testing import CliRunner

from runvitals.streams.cli.main import main
from runvitals.streams.importing.hooks.programs import PROGRAMS
from tests.hooks.hooked import batch

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "notify-send été"}]}


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for program in PROGRAMS.values():
        monkeypatch.delenv(program.home_variable, raising=False)
    return lambda *arguments: CliRunner().invoke(main, ["hook", "install", *map(str, arguments)])


def commands(path):
    hooks = json.loads(path.read_text())["hooks"]
    return {
        hook: [one["command"] for group in groups for one in group["hooks"]] for hook, groups in hooks.items()
    }


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("claude-code", ".claude/settings.json"),
        ("codex", ".codex/hooks.json"),
        ("gemini", ".gemini/settings.json"),
    ],
)
def test_it_makes_the_programs_file_and_undo_removes_it(install, tmp_path, name, file):
    shown = install(name).output

    assert commands(tmp_path / file).keys() == PROGRAMS[name].moments.keys()
    assert '+    "SessionEnd": [' in shown
    assert ("/hooks in Codex" in shown) == (name == "codex")
    assert install(name, "--undo").exit_code == 0
    assert not (tmp_path / file).exists()
    assert "Nothing to change" in install(name, "--undo").output


@pytest.mark.parametrize(
    ("indent", "line_end", "ending"), [(2, "\n", "\n"), (4, "\r\n", ""), ("\t", "\n", "")]
)
def test_it_merges_is_safe_to_repeat_and_undo_restores_the_bytes(install, tmp_path, indent, line_end, ending):
    real, path = tmp_path / "dotfiles.json", tmp_path / "settings.json"
    settings = {"model": "x", "hooks": {"Stop": [THEIRS], "Setup": [THEIRS], "disabled": ["a"]}, "z": 1}
    real.write_text(
        json.dumps(settings, indent=indent, ensure_ascii=False) + ending, "utf-8", newline=line_end
    )
    real.chmod(0o640)
    path.symlink_to(real)
    before = real.read_bytes()

    assert "would be" in install("claude-code", "--settings", path, "--dry-run").output
    assert real.read_bytes() == before
    install("claude-code", "--settings", path)
    install("claude-code", "--settings", path, "--nudge")
    again = install("claude-code", "--settings", path, "--nudge")

    assert "Nothing to change" in again.output
    theirs, ours = json.loads(real.read_text())["hooks"]["Stop"]
    assert theirs == THEIRS
    assert ours["hooks"][0]["command"].endswith("runvitals hook claude-code --nudge")
    install("claude-code", "--settings", path, "--undo")
    assert (real.read_bytes(), real.stat().st_mode & 0o777, path.is_symlink()) == (before, 0o640, True)


@pytest.mark.slow
def test_the_installed_command_runs_from_anywhere(install, hooked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "it's $mine.toml").write_text("confirm_windows = 1")
    (tmp_path / "settings.json").write_text("{}", "utf-8-sig")
    install("claude-code", "--settings", "settings.json", "--stop-after", 0, "--policy", "it's $mine.toml")
    (command,) = commands(tmp_path / "settings.json")["PostToolBatch"]
    hooked(*shlex.split(command)[2:]).feed(*map(batch, range(3)))
    patience = (
        "from runvitals.streams.importing.hooks import running as r; r.TIME_LIMIT_S, r.STANDBY_S = 90, 0"
    )
    (tmp_path / "sitecustomize.py").write_text(patience)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    done = subprocess.run(
        command, shell=True, cwd="/", input=json.dumps(batch(3)), capture_output=True, text=True
    )

    assert (json.loads(done.stdout)["continue"], done.stderr) == (False, "")


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ('{\n  // mine\n  "a": 1}', [], "settings.json:2: a comment"),
        ('{"a": 1,\n}', [], "not JSON"),
        ("[]", [], "must be objects"),
        ('{"hooks": {"Stop": "x"}}', [], "hooks.Stop"),
        ("{}", ["--url", "ftp://x"], "URL must look like"),
        ("{}", ["--shadow"], "--shadow needs"),
    ],
)
def test_what_it_cannot_do_changes_nothing(install, tmp_path, text, options, complaint):
    (tmp_path / "settings.json").write_text(text)

    refused = install("claude-code", "--settings", tmp_path / "settings.json", *options)

    assert refused.exit_code != 0
    assert complaint in refused.output
    assert (tmp_path / "settings.json").read_text() == text
