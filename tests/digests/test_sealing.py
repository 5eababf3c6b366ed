import msgspec
import pytest

from runvitals import Digester, events
from runvitals.digests.sealing import Sealer, key_of, new_secret
from runvitals.wire import decode_event, encode_event

DIGESTER = Digester()
VALUE = DIGESTER.digest("482913")
STEP = DIGESTER.step("verify", {"code": "482913"}, "Error: permission denied")
COMMON = {"run_id": "r", "ts": 1.0}
WITH_DIGESTS = [
    events.Action(
        tool="verify",
        signature=STEP.signature,
        result=STEP.result,
        error_class=STEP.error_class,
        normalizer=STEP.normalizer,
        progress=VALUE,
        **COMMON,
    ),
    events.ModelCall(reply=VALUE, error_class=STEP.error_class, **COMMON),
    events.Progress(progress=VALUE, normalizer="n" * 256, **COMMON),
    events.UserInput(signature=VALUE, **COMMON),
    events.RetryPolicy(name="p", errors=[STEP.error_class], max_attempts=3, interval_s=1, **COMMON),
    events.Lease(lease_id="l", kind="approval", resume_ref=VALUE, **COMMON),
    events.EffectIntent(operation_id="o", request_hash=VALUE, idempotency_key=VALUE, **COMMON),
    events.EffectTransport(operation_id="o", status="ok", receipt_hash=VALUE, **COMMON),
    events.EffectProbe(operation_id="o", matches=1, authoritative=True, request_hash=VALUE, **COMMON),
    events.Heartbeat(id=f"#{VALUE}.7", **COMMON),
    events.Outcome(verified=True, source="checker", receipt_ref=VALUE, **COMMON),
]
each_event = pytest.mark.parametrize("event", WITH_DIGESTS, ids=lambda event: type(event).__name__)


@each_event
def test_no_digest_that_a_guess_would_give_is_left(event):
    before = encode_event(event)
    written = encode_event(Sealer(new_secret()).seal(event))
    for digest in (VALUE, STEP.signature, STEP.result, STEP.error_class.removeprefix("error:")):
        assert digest.encode() not in written
    assert decode_event(written).run_id == "r"
    assert encode_event(event) == before


@each_event
def test_sealing_depends_on_the_secret_and_happens_once(event):
    sealed = Sealer("one").seal(event)
    assert sealed == Sealer("one").seal(event) != Sealer("two").seal(event)
    assert Sealer("one").seal(sealed) == Sealer("two").seal(sealed) == sealed


def test_what_was_equal_across_events_stays_equal():
    action, call, *_, retry, _, intent, transport, probe, _, _ = map(Sealer("one").seal, WITH_DIGESTS)
    assert intent.request_hash == transport.receipt_hash == probe.request_hash
    assert [action.error_class] == [call.error_class] == retry.errors


def test_a_digest_tells_its_key():
    sealer = Sealer("one")
    action = sealer.seal(WITH_DIGESTS[0])
    assert key_of(action.signature) == key_of(action.error_class) == sealer.key_id != Sealer("two").key_id
    assert action.normalizer == f"{STEP.normalizer}@{sealer.key_id}"
    assert key_of(VALUE) == key_of("ana@example.com") == key_of("TimeoutError") == ""


def test_names_and_absent_digests_are_kept():
    sealer = Sealer("one")
    for error_class in ("TimeoutError", "error:timeout"):
        action = events.Action(tool="t", id=VALUE, signature="", error_class=error_class, **COMMON)
        assert sealer.seal(action) == msgspec.structs.replace(action, normalizer=f"@{sealer.key_id}")
