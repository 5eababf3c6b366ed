"""A policy in the log, on a real broker."""

import asyncio

import orjson
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from runvitals.streams.cli.main import main
from runvitals.streams.log.policy_topic import policy_in_force
from tests.support.processes import eventually
from tests.support.workers import Worker


def run(kafka, *arguments):
    env = {"RUNVITALS_BROKER": kafka.broker, "RUNVITALS_PREFIX": kafka.prefix}
    return CliRunner().invoke(main, list(map(str, arguments)), env=env)


def named(folder, name, settings=""):
    (folder / f"{name}.toml").write_text(f'name = "{name}"\n{settings}')
    return folder / f"{name}.toml"


def test_workers_and_replay_agree_on_which_policy_judged_what(kafka, topics, tmp_path):
    def policy_of(run_id):
        """Going by the verdict of a further failure, which is then taken back."""
        earlier = len(topics.alerts.so_far())
        topics.send(run_id, type="action", tool="t", signature="s", error_class="permission_lost")
        topics.send(run_id, type="action", tool="t", signature=f"s{earlier}", result=f"r{earlier}")
        return topics.alerts.wait_for(earlier, run_id=run_id, to="working")["policy"].partition("@")[0]

    def replayed(*options):
        output = run(
            kafka, "replay", f"kafka://{kafka.broker}/{kafka.events_topic}", "--json", *options
        ).stdout
        return {record["id"]: record for record in map(orjson.loads, output.splitlines())}

    first = named(tmp_path, "first")
    with Worker(kafka, tmp_path, policy=first, session_s=2) as worker:
        assert policy_of("old") == policy_of("afresh") == "first"
        assert run(kafka, "policy", "apply", named(tmp_path, "bad", "stal_s = 1")).exit_code == 1
        assert run(kafka, "policy", "apply", named(tmp_path, "second")).exit_code == 0
        topics.send("afresh", type="run_stopped", cause="aborted")
        topics.send("afresh", type="run_started")
        assert [policy_of(name) for name in ("old", "afresh", "new")] == ["first", "second", "second"]
        worker.kill()
    with Worker(kafka, tmp_path, policy=first):
        assert policy_of("after an unchanged restart") == "second"
        run(kafka, "policy", "apply", "--live", named(tmp_path, "third"))
        assert policy_of("old") == "third"
    with Worker(kafka, tmp_path, policy=named(tmp_path, "fourth")):
        assert policy_of("after a changed restart") == "fourth"
        eventually(topics.is_all_committed)

    assert replayed() == {record["id"]: record for record in topics.alerts.parsed()}
    assert {record["policy"][:5] for record in replayed("--policy", first).values()} == {"first"}

    everything = [TopicPartition(kafka.events_topic, number, -1) for number in range(4)]
    for deletion in topics.admin.delete_records(everything).values():
        deletion.result()
    topics.send("after retention")
    assert {record["policy"][:6] for record in replayed().values()} == {"fourth"}


def test_a_schedule_that_the_new_policy_drops_is_no_longer_watched(kafka, topics, tmp_path):
    hourly = named(tmp_path, "first", '[schedule.job]\nagent = "job"\nevery_s = 1\ngrace_s = 0')
    with Worker(kafka, tmp_path, policy=hourly):
        topics.send("run", type="run_started", agent="job")
        topics.incidents.wait_for(to="missed")
        run(kafka, "policy", "apply", named(tmp_path, "second"))
        topics.incidents.wait_for(to="expired")

    source = f"kafka://{kafka.broker}/{kafka.events_topic}"
    replayed = run(kafka, "replay", source, "--incidents", "--json").stdout_bytes.splitlines()
    assert replayed == [record.value() for record in topics.incidents.everything()]


def test_a_start_with_no_policy_keeps_the_one_in_force_and_an_export_carries_it(kafka, topics, tmp_path):
    assert run(kafka, "policy", "apply", named(tmp_path, "applied")).exit_code == 0
    assert asyncio.run(policy_in_force(kafka)).name == "applied"  # no worker has read it yet

    with Worker(kafka, tmp_path):
        topics.send("run")
        verdict = topics.alerts.wait_for(run_id="run")

    assert verdict["policy"].startswith("applied@")
    for span in ([], ["--since", verdict["at"]]):
        (tmp_path / "export.ndjson").write_text(run(kafka, "export", *span).stdout)
        replayed = run(kafka, "replay", tmp_path / "export.ndjson", "--json").stdout.splitlines()
        assert {orjson.loads(line)["policy"] for line in replayed} == {verdict["policy"]}


def test_applying_needs_the_topics_of_a_worker(kafka, tmp_path):
    refused = run(kafka, "policy", "apply", named(tmp_path, "first"))

    assert refused.exit_code == 1
    assert "`runvitals worker` creates it" in refused.stderr
