import asyncio

import pytest

from runvitals import Effect, Probe, Provider, RunvitalsError, UnsafeRetry
from tests.client.bank import KEYED, KEYLESS, ORDER, Bank, Declined, ReadTimeout, verdicts


def test_a_lost_reply_is_settled_by_a_probe_with_no_retry(monitor, effect_of):
    bank = Bank("lose_reply")
    assert effect_of(KEYLESS).perform(bank.charge, bank.count) is None
    assert verdicts(monitor) == ["indeterminate", "verified_applied"]
    assert monitor.alarms()[0].evidence["transport"] == "timeout"


def test_with_a_key_it_retries_without_proof(monitor, effect_of):
    bank = Bank("lose_reply", "lose_request", "ok", honours_keys=True)
    assert effect_of(KEYED).perform(bank.charge) == "reply"
    assert (len(bank.charges), verdicts(monitor)[-1]) == (1, "accepted")


def test_without_a_key_or_a_probe_it_refuses(effect_of):
    bank = Bank("lose_request")
    with pytest.raises(UnsafeRetry, match="pay was not tried again: an earlier attempt may") as refusal:
        effect_of(KEYLESS).perform(bank.charge)
    assert isinstance(refusal.value.__cause__, ReadTimeout)


def test_without_a_key_a_zero_counts_only_once_the_request_cannot_still_land(monitor, effect_of):
    bank, began = Bank("lose_request", "ok"), monitor.now()
    effect_of(KEYLESS).perform(bank.charge, bank.count)
    assert verdicts(monitor) == ["indeterminate", "verified_not_applied", "accepted", "verified_applied"]
    assert monitor.now() - began >= KEYLESS.settle_s


@pytest.mark.parametrize("found", [Probe(0), OSError()], ids=["indirect", "failing"])
def test_probes_that_prove_nothing_end_after_the_schedule(monitor, effect_of, caplog, found):
    times = []

    def probe(effect):
        times.append(monitor.now())
        if isinstance(found, OSError):
            raise found
        return found

    with pytest.raises(UnsafeRetry):
        effect_of(KEYLESS).perform(Bank("lose_request").charge, probe)
    assert len(times) == len(KEYLESS.delays_s) + 2  # one before the attempt, and one at once
    assert times[-1] - times[0] >= sum(KEYLESS.delays_s)
    assert verdicts(monitor) == ["indeterminate"]
    assert ("a probe raised OSError" in caplog.text) == isinstance(found, OSError)


def test_probing_stops_short_of_the_deadline(monitor, store):
    bank = Bank("lose_request")
    with monitor.client.run(timeout_s=29), pytest.raises(UnsafeRetry):
        Effect(store, "pay", ORDER, KEYLESS).perform(bank.charge, bank.count)
    assert bank.probes == 6


def test_an_upsert_is_repeated_up_to_the_limit(monitor, effect_of):
    bank = Bank(*["lose_request"] * 4)
    with pytest.raises(ReadTimeout):
        effect_of(Provider(repeat_safe=True)).perform(bank.charge)
    assert (bank.script, set(verdicts(monitor))) == (["lose_request"], {"indeterminate"})


@pytest.mark.parametrize("rejections", [(Declined,), [Declined], Declined])
def test_a_rejection_is_raised_and_permits_a_later_attempt(monitor, effect_of, rejections):
    bank, provider = Bank("decline", "ok"), Provider(rejections=rejections)
    with pytest.raises(Declined):
        effect_of(provider).perform(bank.charge)
    assert effect_of(provider).perform(bank.charge) == "reply"
    assert verdicts(monitor) == ["verified_not_applied", "accepted"]


def test_a_rejected_retry_says_nothing_of_the_attempt_before(monitor, effect_of):
    bank, effect = Bank("lose_reply", "decline", "decline"), effect_of(KEYED)
    with pytest.raises(Declined):
        effect.perform(bank.charge)
    assert (effect.state, set(verdicts(monitor))) == ("indeterminate", {"indeterminate"})


def test_an_ok_with_nothing_behind_it_is_no_success(monitor, effect_of):
    bank = Bank("lie")
    with pytest.raises(UnsafeRetry, match="false_success"):
        effect_of(KEYED).perform(bank.charge, bank.count)
    assert verdicts(monitor) == ["accepted", "false_success"]


@pytest.mark.parametrize(("echo", "state"), [(ORDER, "verified_applied"), ({"amount": 9}, "indeterminate")])
def test_a_receipt_counts_only_for_the_request_that_was_made(monitor, effect_of, echo, state):
    effect = effect_of(KEYLESS)
    with effect.attempt():
        effect.confirm(echo)
    assert [effect.state] == verdicts(monitor) == [state]


def test_a_provider_that_breaks_its_contract_is_found_out(monitor, effect_of):
    bank, effect = Bank("lose_reply", "ok"), effect_of(KEYED)
    effect.perform(bank.charge)
    assert effect.reconcile(bank.count) == verdicts(monitor)[-1] == "duplicate_effect"


async def test_a_cancelled_attempt_stays_in_doubt_until_it_is_reconciled(effect_of):
    bank, effect = Bank("ok"), effect_of(KEYLESS)

    async def send(effect):
        bank.charge(effect)
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await effect.perform_async(send)
    assert effect.state == "indeterminate"
    assert await effect.reconcile_async(bank.count) == "verified_applied"


def test_a_probe_must_say_what_it_found(effect_of):
    with pytest.raises(RunvitalsError, match=r"must return runvitals\.Probe"):
        effect_of(KEYED).reconcile(lambda effect: 0)
