import pytest

from runvitals.events import Action, RunStarted
from runvitals.tables.engine import Engine
from runvitals.tables.policy import (
    DEFAULT_POLICY,
    _say_that_it_is_gone,
    build_policy,
    parse_policy,
    read_policy,
)
from runvitals.tables.policy.toml_settings import InvalidSettings
from tests.support.timeline import Timeline

TEAM = """
name = "team"
stall_s = 120
severity.stop.bounded_stop = "Info"

[task_class.export]
stall_s = 1800
severity.loop."stuck_loop:stale" = "critical"
"""


def test_a_task_class_overrides_the_defaults_and_inherits_the_rest():
    policy = parse_policy(TEAM)
    assert [policy.rules_for(name).stall_s for name in ("export", "other", None)] == [1800, 120, 120]
    assert policy.rules_for("export").severity == {
        "stop": {"bounded_stop": "info"},
        "loop": {"stuck_loop:stale": "critical"},
    }


def test_a_policy_changes_severities():
    run = Timeline(TEAM)
    run.run_stopped(cause="aborted")
    assert (run.last("stop").severity, run.last("stop").policy) == ("info", run.policy.id)


def test_the_id_follows_the_settings_and_not_their_spelling():
    assert parse_policy("# nothing new\r\nstall_s = 600.0\r\n\r\nsilence_s = 900").id == DEFAULT_POLICY.id
    assert parse_policy("stall_s = 601").id != DEFAULT_POLICY.id


def test_a_policys_document_makes_the_same_policy():
    policy = parse_policy(TEAM)
    assert build_policy(policy.document()).id == policy.id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stal_s = 5", "stal_s: unknown key; did you mean stall_s?"),
        ("Stall_S = 5", "Stall_S: unknown key; did you mean stall_s?"),
        ("[task_class.export]\nsilense_s = 5", "task_class.export.silense_s: unknown key"),
        ("[task_clas.export]", "task_clas: unknown key; did you mean task_class?"),
        ("[defaults]\nstall_s = 5", "defaults: unknown key; default settings go at the top"),
        ("[task_class]\nstall_s = 5", "task_class.stall_s: expected a table"),
        ("stall_s = '10m'", "stall_s: expected `float`, got `str`"),
        ("stall_s = -1", "stall_s: expected `float` > 0"),
        ("stall_s = nan", "stall_s: expected `float`"),
        ("severity.loop.stuck = 'info'", "severity.loop.stuck: unknown key"),
        ("severity.loop.blocked = 'loud'", "severity.loop.blocked: expected one of ok, info"),
        ("stale_repeats = 30", "stale_repeats: more than stale_window"),
        ("version = 2", "version: this release reads policy version 1"),
        ("\nstall_s 5", "line 2"),
        ("#" * 70_000, "over the limit"),
        ("x = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InvalidSettings) as refusal:
        parse_policy(text, "team.toml")
    assert str(refusal.value).startswith("team.toml: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_a_file_is_read_as_utf_8_or_refused(tmp_path, encoding):
    path = tmp_path / "policy.toml"
    path.write_bytes('[agent."café"]\r\nbudget_usd = 1\r\n'.encode(encoding))
    if encoding.startswith("utf-8"):
        assert read_policy(path).rules_for(None, "café").budget_usd == 1
    else:
        with pytest.raises(InvalidSettings, match=r"policy\.toml: not UTF-8 text"):
            read_policy(path)


def test_the_files_limit_holds_for_a_document_that_is_not_yet_in_force():
    document = {"tool": {f"tool_{number}": {"poll_for_s": 60} for number in range(4000)}}
    with pytest.raises(InvalidSettings, match="over the limit of 65536"):
        build_policy(document)
    assert len(build_policy(document, any_size=True).tools) == 4000


def test_the_document_of_a_file_at_the_limit_is_within_it():
    text = "".join(f'severity.stop.{row}="info"\n' for row in ("failed", "stuck", "bounded_stop", "running"))
    text += "[agent]\n" + "".join(f'a{number}.severity.loop.blocked="ok"\n' for number in range(1900))
    policy = parse_policy(text)
    assert len(text) > 60_000 and build_policy(policy.document()) == policy


def test_silence_that_is_shorter_than_the_heartbeat_is_refused():
    with pytest.raises(InvalidSettings, match=r"agent\.a\.silence_s: less than the 30 s between heartbeats"):
        parse_policy("agent.a.silence_s = 10")
    assert parse_policy("silence_s = 10\nheartbeat_s = 5").defaults.silence_s == 10
    assert build_policy({"silence_s": 10}, any_size=True).defaults.silence_s == 10


def test_a_setting_that_is_gone_loads_keeps_its_id_and_is_named_once(caplog):
    _say_that_it_is_gone.cache_clear()
    ids = {parse_policy("recur_weight = 12").id for _ in range(2)}
    assert ids == {"default@d7ebd4"}
    assert caplog.text.count("recur_weight is gone") == 1


def test_a_run_holds_only_its_part_of_a_large_policy_and_finds_the_rest_again():
    tools = {f"tool {number**3}": {"timeout_s": number} for number in range(1, 1400)}
    large = build_policy({"agent": {"a": {"stall_s": 50}}, "tool": tools | {"ping": {"loop": False}}})
    engine = Engine(large)
    engine.feed(RunStarted(run_id="r", ts=1, agent="a"), 1)
    saved, signals = engine.runs.packed("r").state, list(engine.groups.waiting)
    assert len(large.packed) > 8000 and len(saved) < 1000 and len(signals[0].policy.packed) < 200

    for move_on in (False, True):
        engine = Engine(large)
        if move_on:
            engine.adopt(build_policy({}))
        engine.runs.load("r", saved)
        ping = Action(run_id="r", ts=2, tool="ping", signature="s", result="same")
        changes = [change for _ in range(9) for change in engine.feed(ping, 2)] + engine.advance(100)
        assert [(change.to, change.policy) for change in changes] == [("stalled", large.id)]
