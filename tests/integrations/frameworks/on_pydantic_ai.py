"""The suite's harness for Pydantic AI. A thread is the messages as JSON."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

import pydantic_ai
from pydantic import BaseModel
from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from guard import AsyncGuard
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.frameworks import script
from tests.integrations.frameworks.script import MODEL, Result, Seen

ROLES = {"user-prompt": "user", "tool-return": "tool"}


class Answer(BaseModel):
    text: str


def seen(messages):
    found = []
    for message in messages:
        if isinstance(message, ModelResponse):
            found.append(Seen("assistant", message.text or ""))
        else:
            found += [Seen(ROLES[p.part_kind], str(p.content)) for p in message.parts if p.part_kind in ROLES]
    return found


class Scripted(FunctionModel):
    """Reports the script's usage, where a `FunctionModel` would estimate one."""

    def __init__(self, model):
        super().__init__(lambda *_: None, model_name=MODEL)
        self.script = model

    async def request(self, messages, model_settings, model_request_parameters):
        reply = self.script(seen(messages))
        outputs = [(tool.name, {"text": reply.text}) for tool in model_request_parameters.output_tools]
        calls = [ToolCallPart(tool, arguments, uuid4().hex) for tool, arguments in reply.calls or outputs]
        tokens, output, cached = reply.usage or (0, 0, 0)
        usage = RequestUsage(input_tokens=tokens, output_tokens=output, cache_read_tokens=cached)
        return ModelResponse(calls or [TextPart(reply.text)], usage=usage, model_name=MODEL)

    @asynccontextmanager
    async def request_stream(self, messages, model_settings, model_request_parameters, run_context=None):
        response = await self.request(messages, model_settings, model_request_parameters)

        async def chunks(*_):
            for index, call in enumerate(response.tool_calls):
                yield {index: DeltaToolCall(call.tool_name, json.dumps(call.args), tool_call_id=uuid4().hex)}
            for letter in response.text or "":
                yield letter

        model = FunctionModel(stream_function=chunks, model_name=MODEL)
        async with model.request_stream(messages, model_settings, model_request_parameters) as stream:
            stream.__class__ = type("Metered", (type(stream),), {"_usage": fixed(response.usage)})
            yield stream


def fixed(value):
    return property(lambda self: value, lambda self, estimate: None)


class ShowErrors(AbstractCapability):
    """By default a tool's exception ends the invocation. This shows it to the model, as many users do."""

    async def on_tool_execute_error(self, ctx, *, error, **_):
        raise ToolFailed(repr(error))


def deploy(path: str):
    return script.deploy(path)


def loaded(thread):
    return ModelMessagesTypeAdapter.validate_json(thread) if thread else None


def result(output, messages):
    text = None if isinstance(output, DeferredToolRequests) else getattr(output, "text", output)
    return Result(text, ModelMessagesTypeAdapter.dump_json(messages))


class Agent:
    def __init__(self, guard_url, model, policy=None, *, structured=False):
        self.url, self.model, self.policy = guard_url, model, policy
        self.output = Answer if structured else str

    def drive(self, work):
        async def main():
            async with AsyncGuard.from_url(self.url) as guard:
                return await work(self.build(GuardCapability(guard, self.policy)))

        return asyncio.run(main())

    def build(self, capability):
        async def delegate(lane: str):
            with script.delegate(lane):
                return (await self.build(capability).run("sub")).output

        return pydantic_ai.Agent(
            Scripted(self.model),
            output_type=[self.output, DeferredToolRequests],
            tools=[
                script.read,
                script.boom,
                Tool(deploy, requires_approval=True),
                delegate,
            ],
            capabilities=[capability, ShowErrors()],
        )

    def run(self, prompt, thread=None, stream=False, **options):
        async def work(agent):
            if stream:
                async with agent.run_stream(prompt, message_history=loaded(thread)) as streamed:
                    return result(await streamed.get_output(), streamed.all_messages())
            done = await agent.run(prompt, message_history=loaded(thread), **options)
            return result(done.output, done.all_messages())

        return self.drive(work)

    def run_together(self, prompts):
        async def work(agent):
            return [
                result(r.output, r.all_messages()) for r in await asyncio.gather(*map(agent.run, prompts))
            ]

        return self.drive(work)

    def step(self, thread=None, prompt=None):
        async def work(agent):
            has_asked = False
            async with agent.iter(prompt, message_history=loaded(thread)) as run:
                async for node in run:
                    if agent.is_model_request_node(node):
                        if has_asked:
                            return result(None, [*run.all_messages(), node.request])
                        has_asked = True
            return result(run.result.output, run.all_messages())

        return self.drive(work)

    def resume(self, messages):
        return self.run(None, ModelMessagesTypeAdapter.dump_json(messages))

    def approve(self, thread):
        calls = next(m for m in reversed(loaded(thread)) if isinstance(m, ModelResponse)).tool_calls
        approvals = DeferredToolResults(approvals={call.tool_call_id: True for call in calls})
        return self.run(None, thread, deferred_tool_results=approvals)
