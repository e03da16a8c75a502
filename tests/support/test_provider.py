"""The real SDKs read the provider's replies, and find in them what it bills."""

import anthropic
import openai
import pytest

from tests.support.provider import MODELS, Provider, Reply

QUESTION = [{"role": "user", "content": "Go."}]


def chat(url, stream):
    api, given = openai.OpenAI(base_url=f"{url}/v1", api_key="-").chat.completions, {"messages": QUESTION}
    if not stream:
        return api.create(model=MODELS["chat"], **given).usage.total_tokens
    with api.stream(model=MODELS["chat"], stream_options={"include_usage": True}, **given) as events:
        return events.get_final_completion().usage.total_tokens


def responses(url, stream):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="-").responses
    if not stream:
        return api.create(model=MODELS["responses"], input=QUESTION).usage.total_tokens
    with api.stream(model=MODELS["responses"], input=QUESTION) as events:
        return events.get_final_response().usage.total_tokens


def messages(url, stream):
    api = anthropic.Anthropic(base_url=url, api_key="-").messages
    given = {"model": MODELS["messages"], "messages": QUESTION, "max_tokens": 100}
    if stream:
        with api.stream(**given) as events:
            usage = events.get_final_message().usage
    else:
        usage = api.create(**given).usage
    return usage.input_tokens + usage.cache_read_input_tokens + usage.output_tokens


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("calls", [(), [("read", {"path": "a"})]])
@pytest.mark.parametrize(("ask", "cost"), [(chat, 0.00225), (responses, 0.00225), (messages, 0.00213)])
def test_a_reply_is_billed_once_after_the_sdk_has_retried(ask, cost, calls, stream):
    with Provider() as provider:
        provider.play = lambda request: Reply(calls, refusals=(429, 500))
        assert (ask(provider.url, stream), provider.bill, provider.refused) == (1050, (1050, cost), 2)
