"""LangChain's `invoke` and `stream`, with a `Guard`. A thread is its last checkpoint, serialised."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from guard import Guard
from guard.integrations.langchain import GuardMiddleware
from tests.integrations.frameworks import script

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"

ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "tool": "tool"}


class Answer(BaseModel):
    text: str


class Scripted(BaseChatModel):
    play: Any
    structured: bool = False

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _reply(self, messages):
        reply = self.play([script.Seen(ROLES[m.type], str(m.text)) for m in messages if m.type in ROLES])
        if isinstance(reply, AIMessage):
            return reply
        calls = reply.calls or ([("Answer", {"text": reply.text})] if self.structured else [])
        message = AIMessage(
            "" if calls else reply.text,
            tool_calls=[{"name": name, "args": arguments, "id": uuid4().hex} for name, arguments in calls],
            response_metadata={"model_name": script.MODEL},
        )
        if reply.usage:
            sent, written, cached = reply.usage
            message.usage_metadata = {
                "input_tokens": sent,
                "output_tokens": written,
                "total_tokens": sent + written,
                "input_token_details": {"cache_read": cached},
            }
        return message

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **_):
        reply = self._reply(messages)
        calls = [
            {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content, tool_call_chunks=calls))
        last = AIMessageChunk(
            "", usage_metadata=reply.usage_metadata, response_metadata=reply.response_metadata
        )
        yield ChatGenerationChunk(message=last)


def tool(name, function, **options):
    return StructuredTool.from_function(function, name=name, description=name, **options)


def read(path: str):
    return script.read(path)


def deploy(path: str):
    return script.deploy(path)


def boom(path: str):
    try:
        script.boom(path)
    except OSError as error:  # any other exception ends a LangChain agent
        raise ToolException(str(error)) from error


def question(prompt):
    return {"messages": [("user", prompt)]}


class Agent:
    guard_class = Guard

    def __init__(self, guard_url, model, policy=None, *, structured=False):
        self.saver = InMemorySaver()
        self.guard = self.guard_class.from_url(guard_url)
        middleware = GuardMiddleware(self.guard, policy)
        tools = [tool("read", read), tool("deploy", deploy), tool("boom", boom, handle_tool_error=True)]
        self.sub_agent = create_agent(Scripted(play=model), tools, middleware=[middleware])
        self.graph = create_agent(
            Scripted(play=model, structured=structured),
            [*tools, tool("delegate", self.delegate, coroutine=self.adelegate)],
            middleware=[middleware, HumanInTheLoopMiddleware({"deploy": True})],
            response_format=ToolStrategy(Answer) if structured else None,
            checkpointer=self.saver,
        )

    def delegate(self, lane: str):
        with script.delegate(lane):
            return self.sub_agent.invoke(question("sub"))["messages"][-1].content

    async def adelegate(self, lane: str):
        with script.delegate(lane):
            return (await self.sub_agent.ainvoke(question("sub")))["messages"][-1].content

    def run(self, prompt, thread=None, stream=False):
        return self.go([question(prompt)], thread, stream)[0]

    def run_together(self, prompts):
        return self.go([question(prompt) for prompt in prompts])

    def step(self, thread=None, prompt=None):
        return self.go([prompt and question(prompt)], thread, interrupt_after=["tools"])[0]

    def resume(self, messages):
        return self.go([{"messages": messages}])[0]

    def approve(self, thread):
        return self.go([Command(resume={"decisions": [{"type": "approve"}]})], thread)[0]

    def go(self, inputs, thread=None, stream=False, **options):
        configs = [self.restored(thread) for _ in inputs]
        self.execute(list(zip(inputs, configs, strict=True)), stream, options)
        return [self.result(config) for config in configs]

    def execute(self, jobs, stream, options):
        def one(job):
            if stream:
                return list(self.graph.stream(*job, stream_mode="messages", **options))
            return self.graph.invoke(*job, **options)

        with self.guard, ThreadPoolExecutor(len(jobs)) as pool:
            list((pool.map if len(jobs) > 1 else map)(one, jobs))

    def restored(self, thread):
        config = {"configurable": {"thread_id": uuid4().hex, "checkpoint_ns": ""}}
        if thread:
            checkpoint, metadata, writes = self.saver.serde.loads_typed(thread)
            saved = self.saver.put(config, checkpoint, metadata, checkpoint["channel_versions"])
            for task, channel, value in writes:
                self.saver.put_writes(saved, [(channel, value)], task)
        return {"configurable": {"thread_id": config["configurable"]["thread_id"]}}

    def result(self, config):
        state, saved = self.graph.get_state(config), self.saver.get_tuple(config)
        answer = state.values.get("structured_response") or state.values["messages"][-1]
        thread = self.saver.serde.dumps_typed([saved.checkpoint, saved.metadata, saved.pending_writes])
        return script.Result(None if state.next else str(answer.text), thread)
