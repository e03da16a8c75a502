"""LangChain's `create_agent` on `ChatOpenAI` and `ChatAnthropic`. A thread is its checkpointer's content."""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from guard import Guard
from guard.integrations.langchain import GuardMiddleware
from tests.integrations.billing.script import Result
from tests.integrations.frameworks.on_langchain_sync import question, read, tool
from tests.support.provider import MODELS

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"

APIS = "chat", "responses", "messages"
THREAD = {"configurable": {"thread_id": "1"}}


def chat_model(url, api, **options):
    options = {"model": MODELS[api], "api_key": "-", **options}
    if api == "messages":
        return ChatAnthropic(base_url=url, **options)
    return ChatOpenAI(base_url=f"{url}/v1", use_responses_api=api == "responses", **options)


class Agent:
    def __init__(self, guard_url, provider_url, api, *, stream, policy=None, sub_policy=None):
        self.guard, self.saver, self.stream = Guard.from_url(guard_url), InMemorySaver(), stream
        model = chat_model(provider_url, api)

        def delegate(task: str):
            return sub_agent.invoke(question(task))["messages"][-1].text

        def consult(task: str):
            return outsider.invoke(question(task))["messages"][-1].text

        tools = [
            tool("read", read),
            tool("deploy", read),
            tool("delegate", delegate),
            tool("consult", consult),
        ]
        outsider = create_agent(model, tools[:1])
        sub_agent = create_agent(model, tools, middleware=[GuardMiddleware(self.guard, sub_policy)])
        middleware = [GuardMiddleware(self.guard, policy), HumanInTheLoopMiddleware({"deploy": True})]
        self.graph = create_agent(model, tools, middleware=middleware, checkpointer=self.saver)

    def run(self, prompt):
        return self.go(question(prompt))

    def approve(self, thread):
        checkpoint, metadata, writes = self.saver.serde.loads_typed(thread)
        config = {"configurable": {**THREAD["configurable"], "checkpoint_ns": ""}}
        saved = self.saver.put(config, checkpoint, metadata, checkpoint["channel_versions"])
        for task, channel, value in writes:
            self.saver.put_writes(saved, [(channel, value)], task)
        return self.go(Command(resume={"decisions": [{"type": "approve"}]}))

    def go(self, given):
        with self.guard:
            mode = "messages" if self.stream else "updates"
            list(self.graph.stream(given, THREAD, stream_mode=mode, subgraphs=True))
        state, saved = self.graph.get_state(THREAD), self.saver.get_tuple(THREAD)
        thread = self.saver.serde.dumps_typed([saved.checkpoint, saved.metadata, saved.pending_writes])
        return Result(None if state.next else str(state.values["messages"][-1].text), thread)
