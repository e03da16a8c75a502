import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from guard import Guard, Policy, RunStopped, Usage

REPLIES = {
    "chat, hidden reasoning": (
        {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 90},
        Usage(10, 80),
    ),
    "chat": (
        {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}},
        Usage(40, 7, 60),
    ),
    "chat, no details": (
        {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": None},
        Usage(100, 7),
    ),
    "responses": (
        {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}},
        Usage(40, 7, 60),
    ),
    "anthropic": (
        {
            "input_tokens": 40,
            "output_tokens": 7,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 5,
        },
        Usage(40, 7, 60, 5),
    ),
    "anthropic, no cache": (
        {"input_tokens": 40, "output_tokens": 7, "cache_read_input_tokens": None},
        Usage(40, 7),
    ),
}


@pytest.mark.parametrize(("usage", "expected"), REPLIES.values(), ids=REPLIES)
def test_cached_tokens_are_counted_once(usage, expected):
    reply = {"usage": usage}
    as_object = json.loads(json.dumps(reply), object_hook=lambda fields: SimpleNamespace(**fields))
    assert Usage.of(reply) == Usage.of(as_object) == expected


def test_tokens_are_the_sum():
    assert Usage(1, 20, 300, 4000).tokens == 4321


@pytest.mark.parametrize(
    "reply", [{}, {"usage": None}, {"usage": {}}, SimpleNamespace(usage=None), None, "text"]
)
def test_a_reply_without_usage_is_no_silent_zero(reply):
    with pytest.raises(ValueError, match="has no usage"):
        Usage.of(reply)


@pytest.mark.parametrize(
    "field", ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost"]
)
@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), 10**30, True, "5", Decimal("NaN")])
def test_bad_figures_are_refused_by_name(field, value):
    with pytest.raises((ValueError, TypeError), match=field):
        Usage(**{field: value})


def test_a_reply_is_priced_with_its_cached_tokens_at_their_own_rate():
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 600, "audio_tokens": 0},
    }
    # Dollars a million: 2.50 in, 1.25 cached, 10 out.
    assert Usage.of({"model": "gpt-4o-2024-08-06", "usage": usage}, price=True).cost == Decimal("0.00275")


def test_long_cache_writes_and_searches_are_priced():
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_creation_input_tokens": 1000}
    dearer = {
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
        "server_tool_use": {"web_search_requests": 2},
    }
    plain, full = (
        Usage.of({"model": "claude-sonnet-4-5", "usage": it}, price=True) for it in (usage, usage | dearer)
    )
    assert (plain.cost, full.cost) == (Decimal("0.003855"), Decimal("0.026105"))


@pytest.mark.parametrize("model", ["no-such-model", None])
def test_an_unknown_model_is_unpriced_and_ends_a_run_with_a_dollar_budget(model, caplog):
    usage = Usage.of({"model": model, "usage": {"input_tokens": 10, "output_tokens": 5}}, price=True)
    assert usage == Usage(10, 5, model=model)
    assert "no price is known" in caplog.text
    with pytest.raises(RunStopped, match="failed/unpriced"):
        Guard.from_url("memory://").start("r", Policy(max_cost=1)).begin().charge(usage)


def test_cached_audio_is_priced():
    details = {"cached_tokens": 800, "audio_tokens": 600}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": details}
    assert Usage.of({"model": "gemini-2.5-flash", "usage": usage}, price=True).cost > 0
