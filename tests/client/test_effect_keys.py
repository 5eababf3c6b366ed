import pytest

from runvitals import Effect, ReceiptStore, RunvitalsError
from tests.client.bank import KEYED, KEYLESS, ORDER, Bank, ReadTimeout


@pytest.mark.parametrize(("how", "charges"), [({}, 1), ({"derive_key": False}, 2), ({"key": "order-17"}, 1)])
def test_hosts_with_a_store_each_charge_once_if_they_share_a_key(tmp_path, how, charges):
    bank = Bank("ok", "ok", honours_keys=True)
    for host, request in (("a", ORDER), ("b", dict(reversed(ORDER.items())))):
        Effect(ReceiptStore(tmp_path / host), "pay", request, KEYED, **how).perform(bank.charge)
    assert len(bank.charges) == charges


def test_a_derived_key_follows_the_id_and_the_request_and_nothing_else(store, monkeypatch):
    def key(operation_id, request):
        return Effect(store, operation_id, request, KEYED).key

    assert len({key("pay", ORDER), key("refund", ORDER), key("pay", {"order": 18})}) == 3
    monkeypatch.setenv("RUNVITALS_DIGEST_KEY", "another")
    assert (
        key("pay", ORDER) == "7a2524f6-61de-4644-88e7-f1eafe2347f9"
    )  # Hosts on different releases must agree.


def test_an_operation_that_was_tried_keeps_its_key(store):
    tried = Effect(store, "pay", ORDER, KEYED)
    with pytest.raises(ReadTimeout), tried.attempt():
        raise ReadTimeout
    assert Effect(store, "pay", ORDER, KEYED, key="mine").key == tried.key


@pytest.mark.parametrize("how", [{"key": " "}, {"key": 7}])
def test_an_unusable_key_is_refused(store, how):
    with pytest.raises(RunvitalsError, match="key must be text"):
        Effect(store, "pay", ORDER, KEYED, **how)


def test_with_no_key_the_second_host_finds_the_charge_before_it_tries(monitor, tmp_path):
    bank, replies = Bank("ok", "ok"), []
    for host in "ab":
        with monitor.client.run(run_id=host):
            effect = Effect(ReceiptStore(tmp_path / host), "pay", ORDER, KEYLESS)
            replies.append(effect.perform(bank.charge, bank.count))
    monitor.advance(2)
    assert (len(bank.charges), replies) == (1, ["reply", None])
    assert monitor.history("b", "effect") == ["verified_applied"]
    assert monitor.alarms() + monitor.incidents == []
