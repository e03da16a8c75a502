"""The harness for the OpenAI Agents SDK. A thread is a saved `RunState`, or a finished history."""

import asyncio
import json
from uuid import uuid4

import agents
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses.response_usage import InputTokensDetails
from pydantic import BaseModel

from guard import Guard
from guard.integrations.openai_agents import GuardedRunner
from tests.integrations.frameworks import script

agents.set_tracing_disabled(True)


class Answer(BaseModel):
    text: str


class Model(ScriptedModel):
    def __init__(self, reply_to, name=script.MODEL):
        super().__init__([ModelStep.respond(self.respond)] * 40)
        self.reply_to, self.model = reply_to, name

    def respond(self, call):
        reply = self.reply_to(list(seen(call.input)))
        text = json.dumps({"text": reply.text}) if call.output_schema else reply.text
        calls = [function_call(tool, arguments, call_id=uuid4().hex) for tool, arguments in reply.calls]
        prompt, output, cached = reply.usage or (0, 0, 0)
        usage = agents.Usage(
            requests=1,
            input_tokens=prompt,
            output_tokens=output,
            total_tokens=prompt + output,
            input_tokens_details=InputTokensDetails(cached_tokens=cached, cache_write_tokens=0),
        )
        return ModelStep(calls or [assistant_message(text, item_id=uuid4().hex)], usage)


def seen(items):
    last = None
    for item in items:
        role = item.get("role") or ("tool" if "output" in item else "assistant")
        if not role == last == "assistant":  # parallel calls are one response
            yield script.Seen(role, str(item.get("output") or item.get("content") or ""))
        last = role


@agents.function_tool
def read(path: str):
    return script.read(path)


@agents.function_tool
def boom(path: str):
    return script.boom(path)


@agents.function_tool(needs_approval=True)
def deploy(path: str):
    return script.deploy(path)


class Agent:
    def __init__(self, guard_url, model, policy=None, *, structured=False):
        @agents.function_tool
        async def delegate(lane: str):
            with script.delegate(lane):
                return (await self.runner.run(self.agent, "sub")).final_output

        self.url, self.policy = guard_url, policy
        self.options = {"run_config": agents.RunConfig(tool_not_found_behavior="return_error_to_model")}
        self.agent = agents.Agent(
            "worker",
            model=Model(model),
            tools=[read, boom, deploy, delegate],
            output_type=Answer if structured else None,
        )

    def run(self, prompt, thread=None, stream=False):
        return self._block(self._run(prompt, thread, stream))

    def run_together(self, prompts):
        async def together():
            return await asyncio.gather(*map(self._run, prompts))

        return self._block(together())

    def step(self, thread=None, prompt=None):
        return self._block(self._run(prompt, thread, stream=True, one_step=True))

    def resume(self, messages):
        return self._block(self._run(None, messages))

    def approve(self, thread):
        return self._block(self._run(None, thread))

    def _block(self, work):
        with Guard.from_url(self.url) as guard:
            self.runner = GuardedRunner(guard, self.policy)
            return asyncio.run(work)

    async def _input(self, prompt, thread):
        if not isinstance(thread, str):
            return [*(thread or []), {"role": "user", "content": prompt}] if prompt else thread
        state = await agents.RunState.from_string(self.agent, thread)
        for request in state.get_interruptions():
            state.approve(request)
        if prompt:
            state.add_input(prompt)
        return state

    async def _run(self, prompt, thread=None, stream=False, one_step=False):
        given = await self._input(prompt, thread)
        if stream:
            result = self.runner.run_streamed(self.agent, given, **self.options)
            async for event in result.stream_events():
                if one_step and event.type == "raw_response_event":
                    result.cancel("after_turn")
        else:
            result = await self.runner.run(self.agent, given, **self.options)
        answer = result.final_output
        if answer is None:
            return script.Result(None, result.to_state().to_string())
        return script.Result(getattr(answer, "text", answer), result.to_input_list())
