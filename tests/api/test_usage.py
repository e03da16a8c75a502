import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from guard import Usage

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
