import hashlib
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from runvitals import Effect, Provider, ReceiptStore, RunvitalsError


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_version_1_store_opens_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNVITALS_DIGEST_KEY", "changed since")
    execute(tmp_path / "db", Path(__file__).with_name("receipts_v1.sql").read_text())
    store = ReceiptStore(tmp_path / "db")
    in_doubt = Effect(store, "charge:17", {"amount": 900, "note": "café"}, Provider(key_ttl_s=60))
    assert store.unsettled() == ["charge:17"]
    assert (in_doubt.state, in_doubt.key) == ("indeterminate", "3f0e6f0a-8a51-4d0b-9c55-0d6c1f6f2b17")
    assert not in_doubt.may_attempt
    assert Effect(store, "mail:17", {"to": "ana"}, Provider()).state == "verified_applied"


class Charge:
    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount


def test_a_version_1_receipt_knows_a_request_with_slots_by_its_class_alone(tmp_path):
    execute(tmp_path / "db", Path(__file__).with_name("receipts_v1.sql").read_text())
    stored = hashlib.sha256(b'{"charge":"<Charge>"}').hexdigest()
    execute(tmp_path / "db", f"UPDATE receipts SET fingerprint = '{stored}'")
    store = ReceiptStore(tmp_path / "db")
    assert Effect(store, "charge:17", {"charge": Charge(900)}, Provider()).state == "indeterminate"
    Effect(store, "charge:18", Charge(900), Provider()).perform(lambda effect: None)
    for name, other in [("charge:17", {"refund": Charge(900)}), ("charge:18", Charge(901))]:
        with pytest.raises(RunvitalsError, match="another request"):
            Effect(store, name, other, Provider())


def test_pruning_spares_what_is_recent_or_in_doubt(tmp_path):
    store = ReceiptStore(tmp_path / "new" / "folder" / "db")
    Effect(store, "done", {}, Provider()).perform(lambda effect: None)
    with suppress(TimeoutError), Effect(store, "open", {}, Provider()).attempt():
        raise TimeoutError
    assert [store.prune(older_than_s=3600), store.prune(older_than_s=0)] == [0, 1]
    assert [Effect(store, name, {}, Provider()).state for name in ("done", "open")] == [
        "new",
        "indeterminate",
    ]


def test_only_its_owner_can_read_the_keys(tmp_path):
    assert ReceiptStore(tmp_path / "db").path.stat().st_mode & 0o077 == 0
    (tmp_path / "db").chmod(0o644)  # as when it was restored from a copy
    with ReceiptStore(tmp_path / "db")._transaction() as database:
        database.execute("CREATE TABLE makes_a_journal (x)")
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"db": 0o600, "db-journal": 0o600}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("not a database, " * 99), "file is not a database"),
        (lambda path: path.mkdir(), "unable to open"),
        (lambda path: execute(path, "CREATE TABLE users (name)"), "some other database"),
        (lambda path: execute(ReceiptStore(path).path, "PRAGMA user_version = 2"), "has version 2"),
    ],
)
def test_a_file_that_is_no_store_of_ours_is_refused_by_name(tmp_path, spoil, message):
    spoil(tmp_path / "db")
    with pytest.raises(RunvitalsError, match=message) as refusal:
        ReceiptStore(tmp_path / "db")
    assert str(tmp_path / "db") in str(refusal.value)


def test_nothing_is_sent_unless_the_intent_is_stored(tmp_path):
    effect = Effect(ReceiptStore(tmp_path / "db"), "charge", {}, Provider())
    (tmp_path / "db").unlink()
    with pytest.raises(RunvitalsError, match="cannot use the receipt store"):
        effect.perform(lambda effect: pytest.fail("it was sent"))
    assert not (tmp_path / "db").exists()
