"""List prices, and our quick sum of them against genai-prices' own."""

from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import DataSnapshot, get_snapshot, set_custom_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Provider

from guard import Guard, Policy, RunStopped, Usage
from guard._models.listings import listings
from guard._models.prices import ATTODOLLARS, _Rates
from guard.providers.bill import Tokens


def chat(model, usage=None, **fields):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **(usage or {})}
    return Usage.of({"model": model, "usage": usage, **fields})


def distinct_prices(now):
    found = {}
    for model in (model for provider in get_snapshot().providers for model in provider.models):
        for context in (None, *(variant.when for variant in model.price_variants or ())):
            prices = model.get_prices(now, context)
            found[repr(prices)] = prices
    return found.values()


def test_the_quick_sum_agrees_with_genai_prices_for_every_model(clock):
    by_token = [prices for prices in distinct_prices(clock.now) if prices.input_mtok is not None]
    assert len(by_token) > 500
    for prices in by_token:
        rates = _Rates(prices, is_us_only=False)
        starts = {tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
        hour_writes = 13 if prices.cache_write_1h_mtok is not None else 0
        units = {"cache_write_1h_tokens": hour_writes} if hour_writes else {}
        for prompt in (1009, *starts, *(start + 1 for start in starts)):
            theirs = genai_prices.Usage(
                input_tokens=prompt, output_tokens=211, cache_read_tokens=307, cache_write_tokens=53, **units
            )
            ours = rates.price(Tokens(prompt - 360, 211, 307, 53), tuple(units.items()), {})
            expected = prices.calc_price(theirs)["total_price"] * ATTODOLLARS
            assert abs(ours - expected) <= prompt + 211, prices  # a rate's digits past the attodollar


@pytest.mark.parametrize(
    ("model", "provider", "moments"),
    [
        ("o3", "openai", [(2025, 6, 9, 23, 59), (2025, 6, 10, 0, 0)]),
        ("deepseek-chat", "deepseek", [(2025, 3, 1, 0, 29), (2025, 3, 1, 0, 30)]),
    ],
)
def test_a_price_follows_the_date_and_the_time_of_day(clock, model, provider, moments):
    costs = set()
    for moment in moments:
        clock.now = datetime(*moment, tzinfo=UTC)
        theirs = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1000),
            model,
            provider_id=provider,
            genai_request_timestamp=clock.now,
        )
        assert Usage(1000).priced(model, provider).cost == theirs.total_price
        costs.add(theirs.total_price)
    assert len(costs) == 2


@pytest.fixture
def listed():
    """Replace the price list by one model, "own", with a provider for each set of rates."""

    def install(**rates):
        providers = [
            Provider(name, name, name, models=[ModelInfo("own", ClauseEquals("own"), prices=prices)])
            for name, prices in rates.items()
        ]
        set_custom_snapshot(DataSnapshot(providers, from_auto_update=False))

    yield install
    set_custom_snapshot(None)


def test_an_ambiguous_name_has_the_dearest_price_unless_the_provider_shows(listed):
    assert chat("own").nanodollars() is None
    listed(groq=ModelPrice(input_mtok=Decimal(1)), other=ModelPrice(input_mtok=Decimal(5)))
    assert chat("own").nanodollars() == 5_000_000
    assert chat("own", x_groq={"id": "1"}).nanodollars() == 1_000_000
    assert chat("own").priced("own", "groq").cost == Decimal("0.001")


@pytest.mark.parametrize("name", ["openai/gpt-oss-120b", "gpt-oss-120b", "perplexity/sonar", "gpt-4o"])
@pytest.mark.parametrize("mix", [(1000, 0, 0), (0, 1000, 0), (0, 0, 1000), (900, 50, 300_000)])
def test_the_dearest_provider_depends_on_the_mix_of_tokens(clock, name, mix):
    plain, output, read = mix
    theirs = genai_prices.Usage(input_tokens=plain + read, output_tokens=output, cache_read_tokens=read)
    costs = [model.get_prices(clock.now).calc_price(theirs)["total_price"] for model in listings(name)]
    assert len(costs) > 1
    assert Usage(*mix).priced(name).cost == max(costs)


def test_a_reserve_that_names_a_model_holds_its_price():
    run = Guard.from_url("memory://").start("r", Policy(max_cost=0.01))
    with pytest.raises(RunStopped, match="budget_exhausted"):
        run.begin(reserve=Usage(2000, 4000, model="gpt-4o"))


def test_a_surcharge_never_makes_an_ambiguous_name_cheaper(listed):
    cheap = ModelPrice(input_mtok=Decimal(1), web_searches_kcount=Decimal(1))
    listed(cheap=cheap, dear=ModelPrice(input_mtok=Decimal(5)))
    assert chat("own", {"server_tool_use": {"web_search_requests": 1}}).nanodollars() is None


@pytest.mark.parametrize(
    ("name", "dollars_a_million"),
    [
        *((name, 2.5) for name in ("GPT-4O", "openai:gpt-4o", "azure/gpt-4o", "openrouter/openai/gpt-4o")),
        ("claude-sonnet-4-5@20250929", 3),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 3),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3),
        ("bedrock/us.amazon.nova-pro-v1:0", 0.8),
        ("groq/llama-3.3-70b-versatile", 0.59),
        ("models/gemini-2.5-flash", 0.3),
    ],
)
def test_names_as_gateways_and_clouds_spell_them(name, dollars_a_million):
    assert Usage(1000, model=name).nanodollars() == round(dollars_a_million * 1e6)


def test_a_long_prompt_is_dearer_and_iterations_do_not_add_up_to_one():
    def cost(usage):
        return Usage.of({"model": "claude-sonnet-4-5", "usage": usage}, price=True).cost

    half = {"input_tokens": 150_000, "output_tokens": 0}
    assert cost({"input_tokens": 300_000}) == Decimal("1.8")
    assert cost({**half, "iterations": [half, half]}) == Decimal("0.9")


def test_audio_has_its_own_rates_or_is_unpriced():
    spoken = {"completion_tokens_details": {"audio_tokens": 100}}
    theirs = genai_prices.Usage(input_tokens=1000, output_tokens=100, output_audio_tokens=100)
    expected = genai_prices.calc_price(theirs, "gpt-realtime").total_price
    assert chat("gpt-realtime", spoken).nanodollars() == expected * 10**9 > chat("gpt-realtime").nanodollars()
    assert chat("gpt-3.5-turbo", spoken).nanodollars() is None


def test_priced_takes_further_units_and_keeps_those_of_the_reply():
    assert Usage(1000).priced("claude-sonnet-4-5", web_searches=2).cost == Decimal("0.023")
    assert chat(None, service_tier="priority").priced("gpt-4o").cost == Decimal("0.00595")


def test_an_own_key_without_the_upstream_cost_has_the_list_price():
    assert chat("openai/gpt-4o", {"cost": 0, "is_byok": True}).nanodollars() == 3_500_000


def test_an_unknown_model_is_logged_once(caplog):
    assert [Usage(n, model="logged-once").nanodollars() for n in (1, 2, 3)] == [None] * 3
    assert caplog.text.count("no price is known for model 'logged-once'") == 1
