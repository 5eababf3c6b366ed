import pytest

from runvitals.digests import Digester
from tests.digests import wordings

step = Digester().step


@pytest.mark.parametrize("result", wordings.UNANSWERED + wordings.ANSWERED, ids=str)
def test_a_lost_answer_is_told_from_a_rejection_and_a_success(result):
    assert bool(step("refund", {}, result).unanswered) == (result in wordings.UNANSWERED)


@pytest.mark.parametrize("name", wordings.KEYS)
def test_an_idempotency_key_makes_a_write(name):
    assert step("refund", {name: "k"}, "ok").access == "write"


@pytest.mark.parametrize(("tool", "arguments"), wordings.SLEEPS, ids=str)
def test_a_sleep(tool, arguments):
    assert step(tool, arguments, "ok").slept_s == 30


@pytest.mark.parametrize("command", wordings.NO_SLEEPS)
def test_a_mere_mention_is_no_sleep(command):
    assert step("shell", {"command": command}, "ok").slept_s is None


@pytest.mark.parametrize("result", wordings.COUNTED, ids=str)
def test_a_count_is_taken_out(result):
    assert step("click", {}, result).count in (3, -3)


@pytest.mark.parametrize("words", [*wordings.SAVED, "Chart saved to"])
def test_only_a_harnesss_file_is_noise(words):
    results = {step("shell", {}, f"{words} /tmp/{name}.txt").result for name in "ab"}
    assert len(results) == (1 if words in wordings.SAVED else 2)


def test_an_epoch_in_text_is_data_far_from_the_clock():
    def signatures(*times):
        return {step("snapshot", {"timestamp": each}, "[]", at=1.8e9).signature for each in times}

    assert (len(signatures("1700000000", "1700086400")), len(signatures("1800000001", "1800000002"))) == (
        2,
        1,
    )


@pytest.mark.parametrize("result", wordings.NOT_FOUND + wordings.BROKEN, ids=str)
def test_not_found_is_told_from_a_broken_tool(result):
    digests = step("get_order", {}, result)
    assert digests.error_class
    assert bool(digests.found_nothing) == (result in wordings.NOT_FOUND)


@pytest.mark.parametrize("result", wordings.ECHOES)
def test_a_success_may_repeat_words_of_failure_that_the_call_supplied(result):
    failed = [
        bool(step("create", {"title": each}, result).error_class) for each in ("Login timed out", "Other")
    ]
    assert failed == [False, True]


@pytest.mark.parametrize(("tool", "arguments"), wordings.NO_LENGTHS, ids=str)
def test_a_number_that_may_name_something_is_no_length_of_sleep(tool, arguments):
    assert step(tool, arguments, "ok").slept_s is None


def test_a_count_is_taken_out_with_its_countdown():
    steps = [
        step("click", {}, f"A page. Step {number} of 50. {50 - number} steps left.") for number in (3, 4)
    ]
    assert (steps[0].result, steps[0].count) == (steps[1].result, 3)


@pytest.mark.parametrize(
    "result", wordings.COMPLAINTS + wordings.STILL_FAILURES + wordings.NO_COMPLAINTS, ids=str
)
def test_a_complaint_is_told_from_data_and_from_a_success_that_names_an_error(result):
    assert bool(step("create", {}, result).error_class) == (result not in wordings.NO_COMPLAINTS)


@pytest.mark.parametrize("result", wordings.COMPLAINTS, ids=str)
def test_a_complaint_answers_a_look_unless_the_call_is_known_to_have_failed(result):
    assert step("get_refund", {}, result).found_nothing
    assert not step("get_refund", {}, result, error=True).found_nothing
