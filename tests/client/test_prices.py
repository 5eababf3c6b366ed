"""What a call cost, from each provider's own way of saying what it used."""

import pytest

from runvitals.messages.usage import Usage, cost_of, read_usage

AT = 1_790_000_000


def test_a_cache_write_for_an_hour_costs_twice_the_input():
    def cost(**written):
        fields = {"input_tokens": 0, "cache_creation_input_tokens": 100_000, "output_tokens": 0}
        return cost_of(read_usage(fields | {"cache_creation": written}), "claude-sonnet-4-5", at=AT)

    assert cost(ephemeral_5m_input_tokens=100_000) == pytest.approx(0.375)
    assert cost(ephemeral_1h_input_tokens=100_000) == pytest.approx(0.6)
    assert cost(ephemeral_5m_input_tokens=50_000, ephemeral_1h_input_tokens=50_000) == pytest.approx(0.4875)


@pytest.mark.parametrize(
    ("tier", "factor"),
    [(None, 1), ("default", 1), ("auto", 1), ("priority", 2), ("flex", 0.5), ("batch", 0.5)],
)
def test_a_service_tier_has_its_own_price(tier, factor):
    usage = read_usage({"input_tokens": 100_000, "output_tokens": 1000}, response={"service_tier": tier})
    assert cost_of(usage, "gpt-5", at=AT) == pytest.approx(0.135 * factor)


@pytest.mark.parametrize(
    ("model", "provider", "cost"),
    [
        ("deepseek-r1", "ollama", 0),
        ("deepseek-r1", "ollama.chat", 0),
        ("deepseek-r1:8b", None, 0),
        ("deepseek-r1:14b-qwen-distill-q4_K_M", "openai", 0),
        ("ollama_chat/deepseek-r1", None, 0),
        ("deepseek-v3.1:671b-cloud", "ollama", None),
        ("deepseek-r1", None, pytest.approx(0.05719)),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, pytest.approx(0.3465)),
    ],
)
def test_a_local_model_costs_nothing(model, provider, cost):
    assert cost_of(Usage(100_000, output=1000), model, provider, at=AT) == cost


def test_a_bare_total_has_no_price():
    assert cost_of(read_usage({"total_tokens": 1000}), "gpt-5") is None
