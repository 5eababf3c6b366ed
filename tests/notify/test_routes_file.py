import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.notify.routes_file import MAX_ROUTES_CHARACTERS, parse_routes, read_routes
from tests.support.receivers import SECRET

CLEAN = f"""\
page_url = "http://127.0.0.1:8787"

[receiver.chat]
kind = "slack"
url = "https://127.0.0.1/T0P5ECRET"

[receiver.hook]
kind = "webhook"
url = "http://127.0.0.1/hook"
secret = "{SECRET}"

[receiver.pager]
kind = "alertmanager"
url = "http://127.0.0.1:9093"

[[route]]
to = "chat"
severity = "critical"
verdict = "stuck_loop"
"""


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "# Who is told\n\n" + CLEAN.replace("\n", "  \n\n").rstrip(),
        CLEAN.replace("critical", "CRITICAL").replace("slack", "Slack").replace("stuck_loop", "Stuck_Loop"),
        CLEAN.replace('to = "chat"', 'to = ["chat"]'),
        CLEAN.replace('"http://127.0.0.1/hook"', '" http://127.0.0.1/hook "'),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, saved):
    (tmp_path / "routes.toml").write_bytes(saved.encode())
    assert read_routes(tmp_path / "routes.toml") == parse_routes(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("severity", "severty", "route[1].severty: unknown key; did you mean severity?"),
        ("[[route]]", "[[routes]]", "routes: unknown key; did you mean route?"),
        ("[[route]]", "[route]", "route: expected one or more [[route]] tables"),
        ('to = "chat"', 'to = "chatt"', "route[1].to: unknown value; did you mean chat?"),
        ('to = "chat"', "", "route[1].to: missing"),
        (
            "critical",
            "urgent",
            "route[1].severity: unknown value; expected one of ok, info, warning, critical",
        ),
        ("stuck_loop", "stuckloop", "route[1].verdict: unknown value; did you mean stuck_loop?"),
        (
            "severity",
            'check = "stop"\nseverity',
            "route[1].verdict: stuck_loop is no verdict of the check stop",
        ),
        ('"critical"\nverdict = "stuck_loop"', '"ok"', "route[1].severity: ok would send every change"),
        ('"slack"', '"slak"', "receiver.chat.kind: unknown value; did you mean slack?"),
        ('kind = "slack"', "", "receiver.chat.kind: missing"),
        ('"slack"', '"slack"\nresend_s = 5', "receiver.chat.resend_s: unknown key"),
        ('"slack"', '"slack"\ngroup_s = "5s"', "receiver.chat.group_s: expected `float`, got `str`"),
        ("https://127", "127", "receiver.chat.url: expected an http:// or https:// address"),
        (SECRET, "T0P5ECRET", "receiver.hook.secret: expected whsec_ and then 24 to 64 bytes in base64"),
        (SECRET, "${NO_SUCH}", "receiver.hook.secret: the environment variable NO_SUCH is not set"),
        ('"alertmanager"', '"alertmanager"\nhold_s = 60', "receiver.pager.hold_s: under twice resend_s"),
        (
            '"alertmanager"',
            '"alertmanager"\ntoken = "a\\nb"',
            "receiver.pager.token: expected printable ASCII",
        ),
        ("page_url", "version = 2\npage_url", "version: this release reads routes version 1"),
        ('"critical"', "critical", "Invalid value (at line 18"),
        ("page_url", "#" * MAX_ROUTES_CHARACTERS, "over the limit"),
        ("page_url", "x = " + "[" * 5000, "nested too deeply"),
        (CLEAN, "", "receiver: expected one or more [receiver.NAME] tables"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_and_no_secret_is(old, new, message):
    with pytest.raises(RunvitalsError) as raised:
        parse_routes(CLEAN.replace(old, new), "routes.toml")
    assert str(raised.value).startswith(f"routes.toml: {message}")
    assert "T0P5ECRET" not in str(raised.value)


def test_utf_16_is_named_as_the_cause(tmp_path):
    (tmp_path / "routes.toml").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(RunvitalsError, match="save it as UTF-8"):
        read_routes(tmp_path / "routes.toml")


def test_secrets_come_from_the_environment_and_stay_out_of_reprs(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", f"{SECRET}\n")
    routes = parse_routes(CLEAN.replace(SECRET, "${HOOK_SECRET}"))
    assert routes == parse_routes(CLEAN)
    assert SECRET not in repr(routes)
    assert "T0P5ECRET" not in repr(routes)


def test_a_file_saved_in_cp1252_is_refused_and_not_misread(tmp_path):
    (tmp_path / "routes.toml").write_text(CLEAN + 'agent = "café"\n', encoding="cp1252")
    with pytest.raises(RunvitalsError, match="save it as UTF-8"):
        read_routes(tmp_path / "routes.toml")
