import asyncio
import hashlib
import os
import threading
import time

import pytest

import runvitals
from runvitals import FileCheck, UrlCheck
from runvitals.events import Outcome
from tests.support.local_http import LocalHttp, closed_port

PDF = b"%PDF-1.7\n" + b"x" * 200_000
PDF_HASH = hashlib.sha256(PDF).hexdigest()

CONTENTS = [
    (PDF, {}, True),
    (b"", {}, False),
    (b"", {"min_bytes": 0}, True),
    (PDF, {"min_bytes": len(PDF), "max_bytes": len(PDF)}, True),
    (PDF, {"min_bytes": len(PDF) + 1}, False),
    (PDF, {"max_bytes": len(PDF) - 1}, False),
    (PDF, {"type": "application/pdf", "sha256": PDF_HASH.upper()}, True),
    (PDF + b"!", {"sha256": PDF_HASH}, False),
    (b"<html>Sign in</html>", {"type": ".PDF"}, False),
    (b'\xef\xbb\xbf{"rows": [' + b"1," * 90_000 + b"1]}\r\n", {"type": "json"}, True),
    (b'{"rows": [1,', {"type": "json"}, False),
    (("a" + "é" * 90_000).encode(), {"type": "csv"}, True),
    (b"\x89PNG\r\n\x1a\n", {"type": "text"}, False),
]


@pytest.mark.parametrize(("content", "expected", "fits"), CONTENTS, ids=range(len(CONTENTS)))
def test_a_file_and_a_url_are_judged_by_their_content(tmp_path, content, expected, fits):
    (tmp_path / "report").write_bytes(content)
    with LocalHttp(lambda request: (200, content)) as site:
        assert [FileCheck(tmp_path / "report", **expected)(), UrlCheck(site.url, **expected)()] == [
            fits,
            fits,
        ]


def test_a_missing_file_a_folder_and_an_earlier_runs_file_are_no_outcome(tmp_path):
    path = tmp_path / "report"
    check = FileCheck(path, newer_than=time.time() - 1)
    assert not check()
    assert not FileCheck(tmp_path)()
    path.write_bytes(PDF)
    assert check()
    os.utime(path, (1000, 1000))
    assert not check()


def test_an_unknown_type_is_named_as_the_cause(tmp_path):
    (tmp_path / "report").write_bytes(PDF)
    with pytest.raises(runvitals.RunvitalsError, match="type must be one of pdf, png"):
        FileCheck(tmp_path / "report", type="pfd")()


def test_a_url_that_is_gone_is_no_outcome_and_one_that_fails_is_no_evidence():
    with LocalHttp(lambda request: (int(request.path[1:]), b"sorry")) as site:
        assert not UrlCheck(f"{site.url}/404")()
        with pytest.raises(runvitals.RunvitalsError, match="answered 503"):
            UrlCheck(f"{site.url}/503")()


def test_a_url_check_reads_no_file(tmp_path):
    with pytest.raises(runvitals.RunvitalsError, match="must begin with http"):
        UrlCheck(tmp_path.as_uri())()


def test_headers_do_not_follow_a_redirect():
    tokens = []

    def answer(request):
        tokens.append(request.headers["Authorization"])
        return (200, PDF) if request.path == "/stored" else (302, b"", {"Location": "/stored"})

    with LocalHttp(answer) as site:
        assert UrlCheck(site.url, headers={"Authorization": "Bearer t"}, type="pdf")()
    assert tokens == ["Bearer t", None]


@pytest.mark.parametrize(
    ("content", "verdict"), [(PDF, "verified_complete"), (b"", "false_complete")], ids=[0, 1]
)
def test_the_check_decides_whether_a_run_is_complete(monitor, sent, tmp_path, content, verdict):
    with monitor.client.run(outcome=FileCheck(tmp_path / "report", type="pdf")) as run:
        (tmp_path / "report").write_bytes(content)
    assert monitor.verdict(run.id, "stop") == verdict
    assert sent(Outcome)[0].source == "destination"


def test_a_run_that_claims_no_success_is_not_checked(monitor, sent):
    with monitor.client.run(outcome=lambda: True) as run:
        run.stop("token_cap")
    assert sent(Outcome) == []


def test_a_check_that_could_not_look_says_nothing(monitor, caplog):
    with closed_port() as address, monitor.client.run(outcome=UrlCheck(f"http://{address}")) as run:
        pass
    assert monitor.verdict(run.id, "stop") == "verifying"
    assert "the outcome check raised URLError" in caplog.text


async def test_any_callable_serves_in_either_kind_of_block(monitor, sent):
    async def found():
        return await asyncio.sleep(0, ["row"])

    async with monitor.client.run(outcome=found):
        pass
    with monitor.client.run(outcome=found):
        pass
    async with monitor.client.run(outcome=lambda: threading.current_thread() is not threading.main_thread()):
        pass
    assert [(outcome.verified, outcome.source) for outcome in sent(Outcome)] == [(True, "checker")] * 3


@pytest.mark.parametrize(
    "wrap", [lambda check: check, lambda check: lambda: check()], ids=["given", "called"]
)
@pytest.mark.parametrize(("writes", "verdict"), [(False, "false_complete"), (True, "verified_complete")])
def test_yesterdays_file_is_not_this_runs_work(monitor, tmp_path, wrap, writes, verdict):
    path = tmp_path / "report"
    path.write_bytes(PDF)
    os.utime(path, (time.time() - 86_400,) * 2)
    with monitor.client.run(outcome=wrap(FileCheck(path))) as run:
        if writes:
            path.write_bytes(PDF)
    assert monitor.verdict(run.id, "stop") == verdict


def test_an_old_file_that_the_run_moves_into_place_is_its_work(monitor, tmp_path):
    (tmp_path / "draft").write_bytes(PDF)
    os.utime(tmp_path / "draft", (1000, 1000))
    with monitor.client.run(outcome=FileCheck(tmp_path / "report")) as run:
        (tmp_path / "draft").rename(tmp_path / "report")
    assert monitor.verdict(run.id, "stop") == "verified_complete"


def test_a_file_counts_that_was_written_before_a_pause_and_not_for_the_next_task(monitor, sent, tmp_path):
    with monitor.client.run(run_id="r", outcome=FileCheck(tmp_path / "report")) as run:
        (tmp_path / "report").write_bytes(PDF)
        run.stop("approval")
    for _ in range(2):
        monitor.client.run(run_id="r", outcome=FileCheck(tmp_path / "report")).stop()
    assert [outcome.verified for outcome in sent(Outcome)] == [True, False]


LOGIN = b"<!doctype html><form>Sign in</form>"


@pytest.mark.parametrize(
    ("target", "content", "expected", "fits"),
    [
        ("/login?next=/report", LOGIN, {}, False),
        ("/login", LOGIN, {"type": "text"}, False),
        ("/login", b"Please sign in.", {}, False),
        ("/report/", LOGIN, {}, True),
        ("/blobs/9f2c", PDF, {}, True),
        ("/blobs/9f2c", b"a,b\n1,2\n", {"type": "csv"}, True),
        ("/blobs/9f2c", LOGIN, {"sha256": hashlib.sha256(LOGIN).hexdigest()}, True),
    ],
    ids=range(7),
)
def test_a_redirect_counts_only_if_it_leads_to_the_deliverable(target, content, expected, fits):
    def answer(request):
        return (302, b"", {"Location": target}) if request.path == "/report" else (200, content)

    with LocalHttp(answer) as site:
        assert UrlCheck(f"{site.url}/report", **expected)() is fits
