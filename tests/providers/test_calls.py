"""Calls made by the real SDKs and frameworks, whole, streamed, cut off and without usage."""

import asyncio
from contextlib import suppress

import agents
import anthropic
import openai
import pytest
from google.genai.types import GenerateContentResponse
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from guard import Usage
from guard.providers.estimate import ATTACHMENT_TOKENS
from tests.support.provider import MODELS, Provider, Reply

QUESTION = [{"role": "user", "content": "word " * 800}]
ANSWER = "word " * 80


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.play = lambda request: Reply(text=ANSWER)
        yield provider


def collected(reply, stream):
    if not stream:
        return reply
    events = []
    with suppress(Exception):  # each SDK has its own error for a dropped connection
        for event in reply:
            events.append(event)
    return events


def chat(url, stream):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="-").chat.completions
    options = {"stream_options": {"include_usage": True}} if stream else {}
    return collected(api.create(model=MODELS["chat"], messages=QUESTION, stream=stream, **options), stream)


def responses(url, stream):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="-").responses
    return collected(api.create(model=MODELS["responses"], input=QUESTION, stream=stream), stream)


def messages(url, stream):
    api = anthropic.Anthropic(base_url=url, api_key="-").messages
    reply = api.create(model=MODELS["messages"], messages=QUESTION, max_tokens=100, stream=stream)
    return collected(reply, stream)


def langchain_openai(url, stream):
    model = ChatOpenAI(model=MODELS["chat"], base_url=f"{url}/v1", api_key="-", stream_usage=True)
    return collected((model.stream if stream else model.invoke)(QUESTION), stream)


def langchain_anthropic(url, stream):
    model = ChatAnthropic(model=MODELS["messages"], base_url=url, api_key="-")
    return collected((model.stream if stream else model.invoke)(QUESTION), stream)


def pydantic_ai(url, stream):
    async def ask():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as client:
            agent = Agent(OpenAIChatModel(MODELS["chat"], provider=OpenAIProvider(openai_client=client)))
            if not stream:
                return (await agent.run("Go.")).response
            async with agent.run_stream("Go.") as result:
                await result.get_output()
            return result.all_messages()[-1]

    return asyncio.run(ask())


def openai_agents(url, stream):
    async def ask():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as client:
            agent = agents.Agent("agent", model=agents.OpenAIResponsesModel(MODELS["responses"], client))
            config = agents.RunConfig(tracing_disabled=True)
            if not stream:
                return (await agents.Runner.run(agent, "Go.", run_config=config)).raw_responses[0]
            result = agents.Runner.run_streamed(agent, "Go.", run_config=config)
            async for _ in result.stream_events():
                pass
            return result.raw_responses[0]

    return asyncio.run(ask())


ON_OPENAI = [chat, responses, langchain_openai, pydantic_ai, openai_agents]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [*ON_OPENAI, messages, langchain_anthropic])
def test_usage_equals_the_providers_bill(provider, ask, stream):
    usage = Usage.of_call(ask(provider.url, stream), QUESTION, model=MODELS["responses"])
    assert (usage.tokens, usage.nanodollars() / 1e9) == provider.bill
    assert (usage.cache_read_tokens, usage.estimated) == (600, False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", ON_OPENAI)
def test_missing_usage_is_estimated_and_priced(provider, ask, stream):
    provider.sends_usage = False
    reply = ask(provider.url, stream)
    usage = Usage.of_call(reply, QUESTION, model=MODELS["responses"])
    assert (usage.input_tokens, usage.output_tokens) == pytest.approx((1000, 100), rel=0.05)
    assert usage.estimated
    assert usage.nanodollars() == usage.input_tokens * 2500 + usage.output_tokens * 10_000
    with pytest.raises(ValueError, match="has no usage"):
        Usage.of(reply)


@pytest.mark.parametrize("ask", [chat, responses, messages, langchain_openai, langchain_anthropic])
def test_a_stream_that_is_cut_off_is_estimated(provider, ask):
    provider.play = lambda request: Reply(text=ANSWER, is_cut_off=True)
    usage = Usage.of_call(ask(provider.url, True), QUESTION, model=MODELS["chat"])
    assert (usage.tokens - usage.output_tokens, usage.output_tokens) == pytest.approx((1000, 100), rel=0.05)
    assert usage.estimated
    assert usage.nanodollars()


def test_part_of_an_anthropic_stream_never_counts_low(provider):
    events = messages(provider.url, True)
    end = [event.type for event in events].index("message_delta")
    assert Usage.of(events[:end]) == Usage(400, 100, 600, model=MODELS["messages"], estimated=True)
    with pytest.raises(ValueError, match="all its events"):
        Usage.of({"type": "message_delta", "usage": {"output_tokens": 40}})


def test_a_gemini_stream_has_running_totals():
    def chunk(usage, **candidate):
        content = {"parts": [{"text": ANSWER}]}
        return GenerateContentResponse(candidates=[{"content": content, **candidate}], usage_metadata=usage)

    first = chunk({"prompt_token_count": 900})
    last = chunk({"prompt_token_count": 900, "candidates_token_count": 170}, finish_reason="STOP")
    assert Usage.of([first, last]) == Usage(900, 170)
    assert Usage.of_call([first], QUESTION) == Usage(900, 100, estimated=True)


def test_an_interrupted_pydantic_ai_response_has_its_output_estimated():
    usage = RequestUsage(input_tokens=900, output_tokens=1)
    reply = ModelResponse([TextPart(ANSWER)], usage=usage, state="interrupted")
    assert Usage.of_call(reply, QUESTION) == Usage(900, 100, estimated=True)


def test_only_what_is_missing_is_estimated():
    usage = Usage.of_call({"usage": {"completion_tokens": 7}}, "word " * 800)
    assert usage == Usage(1001, 7, estimated=True)


def test_an_attachment_counts_as_an_image_whatever_its_bytes():
    image = {"url": "data:image/png;base64," + "A" * 10**6}
    assert Usage.of_call(None, [image]).tokens == ATTACHMENT_TOKENS + 1


def test_a_deep_or_cyclic_request_is_estimated():
    request = inner = ["word " * 800]
    for _ in range(10_000):
        request = [request]
    inner.append(request)
    assert Usage.of_call(None, request).tokens == 1001
