"""Pydantic AI on its OpenAI and Anthropic models. A thread is the messages as JSON."""

import asyncio

import pydantic_ai
from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from guard import AsyncGuard
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.billing.script import Result, read
from tests.support.provider import MODELS

APIS = "chat", "responses", "messages"
# Pydantic AI always sends `stream_options`, so it fails on such a server with or without a guard.
GAPS = {"test_a_server_that_refuses_stream_options_still_answers": ["chat"]}


def model_at(url, api, name=None):
    if api == "messages":
        provider = AnthropicProvider(base_url=url, api_key="-")
        # With a higher limit, every request is streamed.
        return AnthropicModel(name or MODELS[api], provider=provider, settings={"max_tokens": 4096})
    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind(name or MODELS[api], provider=OpenAIProvider(base_url=f"{url}/v1", api_key="-"))


async def drain(ctx, events):
    async for _ in events:
        pass


class Agent:
    def __init__(self, guard_url, provider_url, api, *, stream, policy=None, sub_policy=None):
        self.guard, self.model = AsyncGuard.from_url(guard_url), model_at(provider_url, api)
        self.options = {"event_stream_handler": drain if stream else None}

        async def delegate(ctx: RunContext, task: str):
            return (await sub_agent.run(task, usage=ctx.usage, **self.options)).output

        async def consult(ctx: RunContext, task: str):
            return (await outsider.run(task, usage=ctx.usage, **self.options)).output

        def guarded_agent(policy):
            return pydantic_ai.Agent(
                self.model,
                tools=[read, Tool(read, name="deploy", requires_approval=True), delegate, consult],
                output_type=[str, DeferredToolRequests],
                capabilities=[GuardCapability(self.guard, policy)],
            )

        outsider = pydantic_ai.Agent(self.model, tools=[read])
        self.agent, sub_agent = guarded_agent(policy), guarded_agent(sub_policy)

    def run(self, prompt):
        return asyncio.run(self.go(prompt))

    def approve(self, thread):
        messages = ModelMessagesTypeAdapter.validate_json(thread)
        calls = next(each for each in reversed(messages) if each.kind == "response").tool_calls
        approvals = DeferredToolResults(
            approvals={c.tool_call_id: True for c in calls if c.tool_name == "deploy"}
        )
        return asyncio.run(self.go(None, message_history=messages, deferred_tool_results=approvals))

    async def go(self, prompt, **options):
        async with self.guard, self.model:
            done = await self.agent.run(prompt, **options, **self.options)
        return Result(done.output if isinstance(done.output, str) else None, done.all_messages_json())
