"""The OpenAI Agents SDK on its two OpenAI models. A thread is a saved `RunState`."""

import asyncio

import agents
from openai import AsyncOpenAI

from guard import Guard
from guard.integrations.openai_agents import GuardedRunner
from tests.integrations.billing.script import Result
from tests.integrations.frameworks.on_openai_agents import deploy, read
from tests.support.provider import MODELS

APIS = "chat", "responses"


def model(url, api, name=None, **options):
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    return kind(name or MODELS[api], AsyncOpenAI(base_url=f"{url}/v1", api_key="-", **options))


async def ask(runner, agent, given, stream=False, **options):
    if not stream:
        return await runner.run(agent, given, **options)
    result = runner.run_streamed(agent, given, **options)
    async for _ in result.stream_events():
        pass
    return result


class Agent:
    def __init__(self, guard_url, provider_url, api, *, stream, policy=None, sub_policy=None):
        self.guard, self.stream, self.model = Guard.from_url(guard_url), stream, model(provider_url, api)
        self.runner = GuardedRunner(self.guard, policy)

        @agents.function_tool
        async def delegate(task: str):
            return (await ask(GuardedRunner(self.guard, sub_policy), self.agent, task, stream)).final_output

        @agents.function_tool
        async def consult(task: str):
            return (await ask(agents.Runner, outsider, task, stream)).final_output

        outsider = agents.Agent("outsider", model=self.model, tools=[read])
        self.agent = agents.Agent("worker", model=self.model, tools=[read, deploy, delegate, consult])

    def run(self, prompt):
        return asyncio.run(self.go(prompt))

    def approve(self, thread):
        async def approved():
            state = await agents.RunState.from_string(self.agent, thread)
            state.approve(*state.get_interruptions())
            return await self.go(state)

        return asyncio.run(approved())

    async def go(self, given):
        with self.guard:
            async with self.model._client:
                result = await ask(self.runner, self.agent, given, self.stream)
        return Result(result.final_output, result.to_state().to_string())
