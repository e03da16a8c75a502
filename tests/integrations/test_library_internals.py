"""Pins what the integrations use of other libraries beyond their public interfaces.

Each library here has an upper bound in pyproject.toml. Run these tests before raising one.
"""

import asyncio
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import agents
import anthropic
import kombu
import openai
import pydantic_ai
import pytest
import redis
from agents.mcp.util import MCPUtil
from kombu.asynchronous.timer import Timer
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langsmith import run_helpers, tracing_context
from pydantic_ai.models.test import TestModel

from guard import Guard
from guard.integrations._core import wire
from guard.integrations.celery._redis_broker import RedisBrokerRepairs
from guard.integrations.langchain import GuardMiddleware
from guard.integrations.langchain._callbacks import NODE_TAG
from guard.integrations.langchain._messages import read_history
from guard.integrations.langchain._tool_calls import ToolCall
from guard.integrations.openai_agents import _patches
from guard.integrations.openai_agents._model import metered
from guard.integrations.pydantic_ai._inbox import Inbox
from guard.integrations.pydantic_ai._totals import Additions
from tests.integrations.frameworks import on_langchain_sync, on_openai_agents
from tests.integrations.frameworks.on_langchain_sync import Scripted
from tests.integrations.frameworks.script import Reply, call, playing

QUESTION = {"messages": [("user", "Go.")]}
NEVER_CALLED = {"api_key": "-", "base_url": "http://127.0.0.1:9"}


@pytest.fixture
def consumer(server):
    """Return what a bootstep sees of a worker that has no event loop."""
    with kombu.Connection(server.url) as connection:
        tasks = SimpleNamespace(channel=connection.channel())
        yield SimpleNamespace(connection=connection, task_consumer=tasks, hub=None, timer=Timer())


def test_kombu_raises_attribute_error_on_a_lost_channel_until_it_is_repaired(consumer):
    channel, unrepaired = consumer.task_consumer.channel, consumer.connection.channel()
    RedisBrokerRepairs(consumer).start(consumer)
    consumer.connection.collect()
    with pytest.raises(AttributeError):
        unrepaired.qos.restore_by_tag("tag")
    with pytest.raises(redis.ConnectionError, match="was lost"):
        channel.qos.restore_by_tag("tag")


def test_kombu_restores_unacknowledged_messages_when_the_repairs_timer_asks(consumer):
    channel = consumer.task_consumer.channel
    queue = consumer.connection.SimpleQueue("jobs", channel=channel)
    queue.put("job")
    queue.get(timeout=10)
    channel.visibility_timeout, channel.unacked_restore_throttle = -1, 1
    RedisBrokerRepairs(consumer).start(consumer)
    assert channel.client.llen("jobs") == 0
    [scheduled] = consumer.timer.queue
    scheduled.entry()
    assert channel.client.llen("jobs") == 1


def test_langgraph_tags_a_node_but_not_what_runs_inside_it():
    is_tagged = {}

    class Recorder(BaseCallbackHandler):
        def on_chain_start(self, *_, name, tags, **__):
            is_tagged[name] = any(tag.startswith(NODE_TAG) for tag in tags)

    inner = RunnableLambda(lambda state: state, name="inner")
    graph = StateGraph(MessagesState).add_node("node", lambda state: inner.invoke(state))
    graph.set_entry_point("node").compile(name="graph").invoke(QUESTION, {"callbacks": [Recorder()]})
    assert is_tagged == {"graph": False, "node": True, "inner": False}


def test_langgraph_words_its_refusals_of_a_tool_call_as_expected():
    model = Scripted(play=playing(Reply([call("missing", "a"), ("read", {})])))
    tools = [on_langchain_sync.tool("read", on_langchain_sync.read)]
    agent = create_agent(model, tools, middleware=[GuardMiddleware(Guard.from_url("memory://"))])
    history = read_history(agent.invoke(QUESTION)["messages"][:-1])
    assert [result.error for result in history.results] == ["unknown_tool", "invalid_arguments"]


def test_langchain_words_the_end_of_its_retries_as_expected():
    def fail(seen):
        raise OSError

    agent = create_agent(Scripted(play=fail), middleware=[ModelRetryMiddleware(max_retries=0)])
    assert agent.invoke(QUESTION)["messages"][-1].text.startswith("Model call failed after ")


def test_langchain_marks_a_reply_from_its_cache_with_a_cost_of_zero():
    model = Scripted(play=playing(), cache=InMemoryCache())
    assert [model.invoke("Go.").usage_metadata.get("total_cost") for _ in range(2)] == [None, 0]


def test_langchain_handles_a_tools_error_where_the_guard_wraps_it():
    def fail():
        error = ToolException()
        error.status_code = 429
        raise error

    with (tool_call := ToolCall()).running():
        StructuredTool.from_function(fail, description="-", handle_tool_error=True).invoke({})
    assert tool_call.code == "rate_limited"


def test_langsmith_takes_no_hook_of_the_guard_to_a_thread(monkeypatch):
    monkeypatch.delattr(run_helpers.aitertools, "aio_to_thread")
    model = Scripted(play=playing(Reply([call("read", "a")])))
    tools = [on_langchain_sync.tool("read", on_langchain_sync.read)]
    agent = create_agent(model, tools, middleware=[GuardMiddleware(Guard.from_url("memory://"))])
    with tracing_context(enabled=False):
        messages = asyncio.run(agent.ainvoke(QUESTION))["messages"]
    assert [each.type for each in messages] == ["human", "ai", "tool", "ai"]


@pytest.mark.parametrize(
    ("model_class", "caller", "wrapped"),
    [
        (ChatOpenAI, "_generate", "_get_request_payload"),
        (ChatOpenAI, "_agenerate", "_get_request_payload"),
        (ChatOpenAI, "_stream", "_stream"),
        (ChatOpenAI, "_astream", "_astream"),
        (ChatAnthropic, "_generate", "_create"),
        (ChatAnthropic, "_stream", "_create"),
        (ChatAnthropic, "_agenerate", "_acreate"),
        (ChatAnthropic, "_astream", "_acreate"),
    ],
)
def test_langchains_models_send_through_the_methods_that_the_guard_wraps(model_class, caller, wrapped):
    assert f".{wrapped}(" in inspect.getsource(getattr(model_class, caller))


def test_langchains_models_keep_their_sdks_where_the_guard_looks():
    gpt, claude = ChatOpenAI(**NEVER_CALLED), ChatAnthropic(model="claude-haiku-4-5", **NEVER_CALLED)
    assert isinstance(gpt.root_client, openai.OpenAI)
    assert isinstance(gpt.root_async_client, openai.AsyncOpenAI)
    assert isinstance(claude._client, anthropic.Anthropic)
    assert isinstance(claude._async_client, anthropic.AsyncAnthropic)


@pytest.mark.parametrize(
    "sdk", [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic]
)
def test_the_providers_sdks_have_an_http_client_that_takes_the_guards_hooks(sdk):
    wire.tap(client := sdk(**NEVER_CALLED))
    assert [hooks[0].__module__ for hooks in client._client.event_hooks.values()] == [wire.__name__] * 2


def test_pydantic_ai_adds_to_a_total_where_the_guard_wraps_it():
    total, additions = pydantic_ai.RunUsage(), Additions()
    with additions.listening(total):
        asyncio.run(pydantic_ai.Agent(TestModel()).run("Go.", usage=total))
    assert [usage.tokens for usage in additions.take()] == [total.total_tokens]


def test_pydantic_ai_asks_a_capability_whether_it_answers_deferred_calls():
    assert "._handles_deferred_tool_calls(" in inspect.getsource(pydantic_ai.agent.abstract)


def test_pydantic_ai_queues_the_applications_message_where_the_guard_wraps_it():
    async def enqueue():
        async with pydantic_ai.Agent(TestModel()).iter("Go.") as run:
            inbox = Inbox(run.run_id)
            run.enqueue("Stop.")
            return inbox.take_delivered(run.pending_messages), inbox.take_delivered([])

    assert asyncio.run(enqueue()) == (False, True)


def test_the_agents_sdk_reads_an_mcp_result_where_the_guard_wraps_it():
    [arguments] = re.findall(r"\._extract_custom_data\(([^)]*)", inspect.getsource(MCPUtil))
    assert {"result", "context"} <= set(re.findall(r"(\w+)=", arguments))


def test_the_agents_sdk_adds_usage_and_queues_input_as_the_guard_wraps_them():
    assert list(inspect.signature(_patches._sdk_add).parameters) == ["self", "other"]
    assert list(inspect.signature(_patches._sdk_add_input).parameters) == ["self", "text"]


def test_the_agents_sdk_shows_the_agent_behind_a_tool():
    agent = agents.Agent("inner")
    assert agent.as_tool("a", "a")._agent_instance is agent


def test_the_agents_sdk_finds_models_and_records_usage_only_where_the_guard_wraps_it():
    sources = {path.name: path.read_text() for path in Path(agents.run_internal.__path__[0]).glob("*.py")}
    sources["run.py"] = Path(agents.run.__file__).read_text()

    def files_with(pattern):
        return {name for name, text in sources.items() if re.search(pattern, text)}

    assert files_with(r"model = get_model\(") == files_with(r"\.(get|stream)_response\(") == {"run_loop.py"}
    assert files_with(r"record_model_usage\(") == {"run_loop.py", "model_retry.py"}


def test_the_agents_sdk_words_a_tools_failure_where_the_guard_wraps_it():
    invoker = agents.tool._FailureHandlingFunctionToolInvoker
    assert "maybe_invoke_function_tool_failure_error_function" in invoker.__call__.__code__.co_names


def test_a_metered_model_passes_the_agents_sdks_checks_of_its_class():
    model = agents.OpenAIResponsesModel("gpt-4o", openai.AsyncOpenAI(api_key="-"))
    stand_in = metered(model, "gpt-4o", None)
    assert isinstance(stand_in, agents.OpenAIResponsesModel)
    assert stand_in._reports_dispatch(stream=True)
    assert type(stand_in)._require_deadline is type(model)._require_deadline


def test_the_agents_sdk_restores_a_states_unknown_tool_use_keys():
    model = on_openai_agents.Model(playing(Reply([call("deploy", "a")])))
    agent = agents.Agent("main", model=model, tools=[on_openai_agents.deploy])

    async def saved_and_restored():
        state = (await agents.Runner.run(agent, "Go.")).to_state()
        state.set_tool_use_tracker_snapshot({"no agent": ["text"]})
        return await agents.RunState.from_string(agent, state.to_string())

    state = asyncio.run(saved_and_restored())
    assert state.get_tool_use_tracker_snapshot()["no agent"] == ["text"]


@pytest.mark.parametrize("is_set_at_import", [False, True])
def test_prometheus_shows_the_mode_that_it_chose_at_import(is_set_at_import, tmp_path):
    program = "from prometheus_client import values; print(values.ValueClass is not values.MutexValue)"
    environment = os.environ | ({"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)} if is_set_at_import else {})
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == str(is_set_at_import)
