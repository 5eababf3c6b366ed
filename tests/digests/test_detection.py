"""Digests and loop rules together, on the kinds of run that the defaults are meant to tell apart."""

import pytest

from runvitals.digests import Digester
from tests.support.timeline import Timeline

CODE = "def total(rows):\n    return sum(row.price for row in rows)"
WORDS = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]


def alarm(steps, batch_size=1):
    """The rule and step of the first alarm."""
    run, digester = Timeline(), Digester("k")
    for number, step in enumerate(steps):
        run.action(tool=step[0], batch=number // batch_size, **digester.step(*step)._asdict())
    raised = [change.evidence for change in run.changes if change.to == "stuck_loop"]
    return (raised[0]["rule"], raised[0]["step"]) if raised else None


def varied(result, command="run {word}"):
    return [
        ("sh", {"command": command.format(word=word)}, result.format(word=word, n=n))
        for n, word in enumerate(WORDS)
    ]


def repeated(result):
    return varied(result, "poll")


@pytest.mark.parametrize(
    "steps",
    [
        varied("Please enable JavaScript to see this page."),
        varied("You must be logged in to read this."),
        varied("Please complete the puzzle to go on."),
        varied("sh: line {n}: {word}: command not found"),
        varied("Error: order A{n} is not in state '{word}'"),
        varied('Traceback (most recent call last):\n  File "{word}.py"\nKeyError: {n}'),
        varied('{{"error": {{"message": "Access denied for key k{n}"}}}}'),
        varied("Exit code 1\n{word} is building\nld: cannot open {word}.o"),
        varied("Error: no forecast for {word}"),
        varied('{{"exit_code": 2, "stderr": "Brak reguł dla {word}"}}'),
        varied('{{"success": false, "mesaj": "Dosya yok: {word}"}}'),
        varied("错误：找不到文件{word}，请检查路径。"),  # noqa: RUF001
        varied("ファイル「{word}」が見つかりません。"),
        varied("{word}을 찾을 수 없습니다"),
        varied("Не удалось открыть файл {word}"),  # noqa: RUF001
        varied("No se pudo abrir el archivo {word}"),
        varied("'{word}' não é reconhecido como um comando"),
        varied("Fichier « {word} » introuvable"),
        varied("Datei {word} nicht gefunden"),
        varied('No matches found for "{word}"'),
        varied("", "grep -r {word} src"),
    ],
    ids=lambda steps: steps[0][2][:24],
)
def test_varied_calls_that_keep_getting_one_answer_are_stale(steps):
    assert alarm(steps) == ("stale", 7)


@pytest.mark.parametrize(
    "steps",
    [
        repeated("1 failed, 4 passed in 0.{n}s"),
        repeated('{{"state": "still waiting", "requestId": "{word}", "at": "2026-01-01T10:00:0{n}Z"}}')[:9],
        repeated("Still in the queue (req_{word}{n}x)"),
        repeated("Nothing new (trace 5e1f09ab{n})"),
        repeated("state=queued REQUEST_ID={word} elapsed=0.{n} timestamp=176726880{n}"),
        repeated("{{'hits': [], 'took_ms': {n}}}"),
        repeated('{{"state": "queued", "updated_at": 176726880{n}, "time_taken": {n}}}'),
        [("sh", {"command": "make", "timeout_ms": 10**n}, "Still linking it") for n in range(9)],
        [("sh", {"command": f"timeout {n}0 make"}, "Still linking it") for n in range(9)],
        [("sh", {"cmd": "make", "description": word}, "ok") for word in WORDS],
        repeated("Output: it is queued\nProcess Group PGID: 68{n}"),
        varied("{n} lines in the file\n" + CODE, CODE),
    ],
    ids=lambda steps: steps[0][2][:24],
)
def test_noise_or_an_echo_does_not_hide_a_cycle(steps):
    assert alarm(steps) == ("cycle", 4)


@pytest.mark.parametrize(
    "steps",
    [
        varied("", "touch {word}"),
        varied("", "find . -name {word} -delete"),
        varied("ok"),
        varied("[]"),
        varied('{{"success": true}}'),
        varied('{{"action": "insert", "status": "ok"}}'),
        varied("Row stored."),
        repeated("took: {n} rows"),
        varied("The file app.py has been updated."),
        varied("<returncode>0</returncode>\n<output>\n</output>"),
        varied("[Finished with exit code 0]\n[Working directory: /srv]"),
        varied("Notiz gespeichert, danke.", "{word} " * 100),
        varied("{word}.py:{n}: raise ValueError(name)"),
        varied("The {word} is a tree.\nTell us if you see an error."),
        [("ticket", {"description": word}, "ok") for word in WORDS],
        repeated("ModuleNotFoundError: No module named '{word}'"),
        repeated("Exit code 1\n{n} hatali"),
        repeated("失败 {n}, 通过 40"),
        varied("{word}: 没有发现错误"),
        varied("{word} compilé sans erreur"),
        repeated("encoded {n} of 12 frames"),
        repeated("{n} failed, 40 passed"),
        repeated("No matches yet in {n} files"),
        repeated("epoch {n} error 0.{n}"),
    ],
    ids=lambda steps: steps[0][2][:24],
)
def test_healthy_repetition_raises_nothing(steps):
    assert alarm(steps) is None


@pytest.mark.parametrize(("answer", "is_stuck"), [("Error: expected 2", True), ("Error: got {n}", False)])
def test_edits_between_runs_of_a_test_are_a_loop_only_if_its_answer_never_changes(answer, is_stuck):
    laps = zip(varied("", "edit {word}"), repeated(answer), strict=True)
    assert (alarm([step for lap in laps for step in lap]) is not None) == is_stuck


def test_stale_is_not_raised_on_a_step_that_brings_something_new():
    steps = varied("Access denied")[:6] + varied("The {word} is a tree.")
    assert alarm(steps) is None


def test_one_batch_of_failures_is_one_try_and_the_next_is_a_repeat():
    steps = varied("Access denied")
    assert alarm(steps, batch_size=12) is None
    assert alarm(steps, batch_size=9) == ("stale", 10)
