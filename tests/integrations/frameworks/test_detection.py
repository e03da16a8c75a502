"""What each adapter tells the guard of a call, an answer and a message, so that loops show and waits pass."""

import asyncio
import operator
import sys
import urllib.error
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from itertools import count

import agents
import botocore.exceptions
import openai
import pydantic_ai
import pytest
import requests
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message
from deepagents import FilesystemMiddleware, create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, after_model, before_model
from langchain.mcp import MCPAdapter
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from mcp import Client
from openai.types.responses import ResponseFunctionShellToolCall
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset

from guard import Guard, Policy, RunStopped, ToolResult
from guard._client import turn as turns
from guard._evidence.digests import Rules
from guard.integrations._core import failure_code
from guard.integrations.langchain import GuardMiddleware
from guard.integrations.openai_agents import GuardedRunner
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.frameworks import mcp_server, on_openai_agents, on_pydantic_ai, script
from tests.integrations.frameworks.on_langchain_sync import Scripted, question, tool
from tests.integrations.frameworks.script import Reply, call, http_error, only, playing
from tests.support.turns import stopped

QUICK = Policy(no_progress_warn=2, no_progress_stop=3)
both_ways = pytest.mark.parametrize(
    ("changes", "ending"), [(False, "stuck/no_progress"), (True, "completed")]
)


@pytest.fixture(params=["langchain_sync", "langchain_async", "pydantic_ai", "openai_agents"])
def agent(request, server):
    return partial(import_module(f"tests.integrations.frameworks.on_{request.param}").Agent, server.url)


@pytest.fixture
def reported(monkeypatch):
    """Collect the results that reach the guard."""
    results, digests = [], Rules.digests
    monkeypatch.setattr(
        Rules, "digests", lambda rules, new, *rest: results.extend(new) or digests(rules, new, *rest)
    )
    return results


def again(name, path="a", times=6):
    return playing(*[Reply([call(name, path)])] * times)


def ended(guard, run, *arguments, **options):
    """Return the verdict of the one run that the call makes."""
    with suppress(RunStopped):
        run(*arguments, **options)
    return str(only(guard).verdict)


def steerings(guard):
    return [event.kind for event in guard.run(only(guard).id).events()].count("steered")


def versions(changes):
    numbers = count(step=int(changes))
    return lambda: f"version {next(numbers)}"


@pytest.mark.parametrize("is_resumed", [False, True])
def test_each_call_has_its_own_seconds_and_code(agent, reported, monkeypatch, is_resumed):
    monkeypatch.setattr(script, "SLOW_SECONDS", 0.3)
    worker = agent(
        playing(Reply([call("read", "slow"), call("read", "b"), call("boom", "429"), call("boom", "503")]))
    )
    worker.step(worker.step(None, "Go.").thread) if is_resumed else worker.run("Go.")
    slow, quick, throttled, broken = reported
    assert quick.seconds < slow.seconds >= 0.3
    assert [each.code for each in (slow, quick, throttled, broken)] == [
        None,
        None,
        "rate_limited",
        "tool_error",
    ]


@pytest.mark.parametrize(("path", "ending"), [("slow", "completed"), ("a", "stuck/no_progress")])
def test_a_slow_poll_is_a_wait(agent, guard, path, ending):
    policy = Policy(no_progress_warn=2, no_progress_stop=3, wait_seconds=0.05 if path == "slow" else 10)
    assert ended(guard, agent(again("read", path), policy).run, "Go.") == ending


@pytest.mark.parametrize("structured", [False, True])
def test_the_answers_text_reaches_the_guard(agent, monkeypatch, structured):
    texts, fingerprint = [], turns.fingerprint
    monkeypatch.setattr(turns, "fingerprint", lambda text: texts.append(text) or fingerprint(text))
    for answer in ("Thanks.", "Thanks.", "Welcome."):
        agent(playing(Reply(text=answer)), structured=structured).run("Go.")
    assert texts[0] == texts[1] != texts[2]
    assert "Thanks." in texts[0]


@pytest.mark.parametrize(("status", "code"), [(429, "rate_limited"), (500, "tool_error")])
def test_status_429_is_found_in_each_clients_exception(status, code):
    response = requests.Response()
    response.status_code = status
    for error in (
        http_error(status),
        requests.HTTPError(response=response),
        urllib.error.HTTPError("http://127.0.0.1/", status, "refused", {}, None),
        openai.APIStatusError("refused", response=http_error(status).response, body=None),
        botocore.exceptions.ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "Get"),
    ):
        assert failure_code(error) == code


@pytest.mark.parametrize(("status", "ending"), [("429", "completed"), ("503", "stuck/repeated_root_cause")])
def test_a_slow_call_that_is_throttled_is_a_wait(agent, guard, status, ending):
    both = Reply([call("read", "slow"), call("boom", status)])
    assert ended(guard, agent(playing(*[both] * 5), Policy(wait_seconds=0.05)).run, "Go.") == ending


def test_the_nearest_status_counts_and_a_number_in_a_text_is_none():
    later, circular = http_error(404), ValueError("line 429")
    later.__context__, circular.__cause__ = http_error(429), circular
    assert (failure_code(later), failure_code(circular)) == ("tool_error", "tool_error")


# MCP


async def mcp_on_langchain(guard, model):
    async with MCPAdapter(mcp_server.make()) as adapter:
        graph = create_agent(
            Scripted(play=model), await adapter.list_tools(), middleware=[GuardMiddleware(guard, QUICK)]
        )
        await graph.ainvoke(question("Go."))


async def mcp_on_pydantic_ai(guard, model):
    toolset, capability = MCPToolset(mcp_server.make()), GuardCapability(guard, QUICK)
    await pydantic_ai.Agent(
        on_pydantic_ai.Scripted(model), toolsets=[toolset], capabilities=[capability], retries=9
    ).run("Go.")


async def mcp_on_openai_agents(guard, model):
    async with MCPServerStdio(
        {"command": sys.executable, "args": [mcp_server.__file__]}, client_session_timeout_seconds=60
    ) as server:
        worker = agents.Agent("worker", model=on_openai_agents.Model(model), mcp_servers=[server])
        await GuardedRunner(guard, QUICK).run(worker, "Go.")


@pytest.mark.parametrize("run", [mcp_on_langchain, mcp_on_pydantic_ai, mcp_on_openai_agents])
def test_mcp_results_are_compared_by_content_and_is_error_is_a_failure(guard, reported, run):
    changing, refused, same = ([Reply([call(name, "a")])] for name in ("tick", "refuse", "look"))
    verdict = stopped(asyncio.run, run(guard, playing(*changing * 5, *refused, *same * 9)))
    assert (verdict.reason, verdict.turns) == ("no_progress", 10)
    assert [each.code for each in reported] == [*[None] * 5, "tool_error", *[None] * 4]
    assert "a is off limits" in str(reported[5].result)


def test_an_mcp_result_that_is_reported_by_hand_has_its_failure():
    async def results():
        async with Client(mcp_server.make()) as client:
            return [await client.call_tool(name, {"path": "a"}) for name in ("look", "refuse")]

    fine, failed = asyncio.run(results())
    given = fine, failed, fine.model_dump(by_alias=True), failed.model_dump(by_alias=True)
    assert [ToolResult("tool", {}, each).code for each in given] == [None, "tool_error"] * 2
    assert ToolResult("tool", {}, failed, error=False).code is None


# LangChain


def graph(guard, model, *tools, before=(), after=(), **options):
    middleware = [*before, GuardMiddleware(guard, QUICK), *after]
    return create_agent(Scripted(play=model), tools, middleware=middleware, **options)


def read(path: str):
    """Read."""
    return "the same"


def in_steps(worker, **pause):
    """Run the agent with an invocation for each step."""
    config = {"configurable": {"thread_id": "1"}}
    worker.invoke(question("Go."), config, **pause)
    while worker.get_state(config).next:
        worker.invoke(None, config, **pause)


def at_once(worker, **_):
    worker.invoke(question("Go."), {"configurable": {"thread_id": "1"}})


def streamed(worker, **_):
    list(worker.stream(question("Go."), {"configurable": {"thread_id": "1"}}, stream_mode="messages"))


each_way_to_run = pytest.mark.parametrize("run", [at_once, streamed, in_steps])


@both_ways
@pytest.mark.parametrize("run", [at_once, in_steps])
def test_a_deep_agents_large_result_is_compared_whole(guard, run, changes, ending):
    version, lines = versions(changes), "a line of the log\n" * 3000

    def dump(path: str):
        """Dump."""
        return f"{lines}{version()}\n{lines}"

    sent, model = [], again("dump")
    worker = create_deep_agent(
        Scripted(play=lambda seen: sent.append(seen[-1].text) or model(seen)),
        [dump],
        middleware=[GuardMiddleware(guard, QUICK)],
        checkpointer=InMemorySaver(),
    )
    assert ended(guard, run, worker, interrupt_after=["tools"]) == ending
    assert sent[1].startswith("Tool result too large")
    assert "version" not in sent[1]


@both_ways
def test_a_stub_made_inside_the_guard_is_compared_by_its_preview(guard, changes, ending):
    version = versions(changes)

    def dump(path: str):
        """Dump."""
        return version() + "\na line of the log" * 6000

    worker = graph(guard, again("dump"), dump, after=[FilesystemMiddleware()])
    assert ended(guard, at_once, worker) == ending


@each_way_to_run
@pytest.mark.parametrize(
    "form", [HumanMessage, lambda text: ("user", text), lambda text: {"role": "user", "content": text}]
)
def test_a_message_from_middleware_does_not_steer(guard, run, form):
    nudge = before_model(lambda state, runtime: {"messages": [form("Keep going.")]}, name="nudge")
    worker = graph(guard, again("read"), read, before=[nudge], checkpointer=InMemorySaver())
    assert (ended(guard, run, worker, interrupt_after=["tools"]), steerings(guard)) == (
        "stuck/no_progress",
        0,
    )


@each_way_to_run
def test_middleware_that_says_continue_after_each_answer_is_stopped(guard, run):
    @after_model(can_jump_to=["model"])
    def insist(state, runtime):
        return {"messages": [HumanMessage("Continue.")], "jump_to": "model"}

    worker = graph(guard, playing(), after=[insist], checkpointer=InMemorySaver())
    assert ended(guard, run, worker, interrupt_before=["model"]).startswith("stuck/")
    assert steerings(guard) == 0


@both_ways
@each_way_to_run
def test_a_message_from_a_tool_is_part_of_its_result(guard, run, changes, ending):
    version = versions(changes)

    def shoot(path: str, runtime: ToolRuntime):
        """Take a screenshot."""
        result = ToolMessage("See below.", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result, HumanMessage(version())]})

    worker = graph(guard, again("shoot"), shoot, checkpointer=InMemorySaver())
    assert (ended(guard, run, worker, interrupt_after=["tools"]), steerings(guard)) == (ending, 0)


@pytest.mark.parametrize("way", ["input", "update_state", "command"])
def test_a_person_steers_beside_middleware(guard, way):
    @before_model
    def rewrite(state, runtime):
        return {"messages": [*state["messages"], HumanMessage("Keep going.")]}

    worker = graph(guard, again("read", times=2), read, before=[rewrite], checkpointer=InMemorySaver())
    config, said = {"configurable": {"thread_id": "1"}}, {"messages": [HumanMessage("Try the other file.")]}
    worker.invoke(question("Go."), config, interrupt_after=["tools"])
    if way == "update_state":
        worker.update_state(config, said)
    worker.invoke({"input": said, "command": Command(update=said)}.get(way), config)
    assert (str(only(guard).verdict), steerings(guard)) == ("completed", 1)


@pytest.mark.parametrize("place", ["before", "after"])
def test_retry_middleware_hides_neither_a_429_nor_its_backoff(guard, reported, place):
    def fetch(path: str):
        raise http_error(429)

    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0.05, jitter=False, retry_on=(Exception,))
    at_once(graph(guard, again("fetch", times=1), tool("fetch", fetch), **{place: [retry]}))
    assert [(each.code, each.seconds >= 0.05) for each in reported] == [("rate_limited", True)]


# OpenAI Agents


@pytest.mark.parametrize(("paths", "ending"), [("aaa", "stuck/repeated_root_cause"), ("abc", "completed")])
def test_a_tools_own_failure_error_function_is_a_failure(guard, reported, paths, ending):
    @agents.function_tool(failure_error_function=lambda context, error: "Sorry.")
    def boom(path: str):
        script.boom(path)

    model = on_openai_agents.Model(playing(*(Reply([call("boom", path)]) for path in paths)))
    assert (
        ended(guard, GuardedRunner(guard).run_sync, agents.Agent("worker", model=model, tools=[boom]), "Go.")
        == ending
    )
    assert [each.code for each in reported] == ["tool_error"] * 3


@pytest.mark.parametrize("wording", [None, lambda context, error: "Sorry."])
@pytest.mark.parametrize("stream", [False, True])
def test_a_tools_timeout_is_a_failure_however_it_is_worded(server, reported, wording, stream):
    @agents.function_tool(timeout=0.2, timeout_error_function=wording)
    async def fetch(path: str):
        if path == "slow":
            await asyncio.Event().wait()

    async def run(runner):
        replies = (Reply([call("fetch", path)]) for path in ("quick", "slow", "slow", "slow"))
        worker = agents.Agent("worker", model=on_openai_agents.Model(playing(*replies)), tools=[fetch])
        if not stream:
            return await runner.run(worker, "Go.")
        return [event async for event in runner.run_streamed(worker, "Go.").stream_events()]

    with Guard.from_url(server.url) as guard:
        verdict = stopped(asyncio.run, run(GuardedRunner(guard)))
    assert str(verdict) == "stuck/repeated_root_cause"
    assert [each.code for each in reported] == [None, *["timeout"] * 3]


def test_the_sdks_shell_tool_is_timed_call_by_call(guard, reported):
    async def execute(request):
        await asyncio.sleep(float(request.data.action.commands[0]))
        return "ok"

    calls = [
        ResponseFunctionShellToolCall(
            id=wait, call_id=wait, type="shell_call", status="completed", action={"commands": [wait]}
        )
        for wait in ("0", "0.3")
    ]
    model = ScriptedModel([ModelStep(calls), ModelStep([assistant_message("Done.")])])
    GuardedRunner(guard).run_sync(
        agents.Agent("worker", model=model, tools=[agents.ShellTool(executor=execute)]), "Go."
    )
    assert reported[0].seconds < reported[1].seconds >= 0.3


def test_a_shell_command_fails_by_its_exit_code(guard, reported):
    def execute(request):
        outcome = agents.ShellCallOutcome(type="exit", exit_code=2)
        return agents.ShellResult([agents.ShellCommandOutput(stderr="no such file", outcome=outcome)])

    call = ResponseFunctionShellToolCall(
        id="a", call_id="a", type="shell_call", status="completed", action={"commands": ["cat a"]}
    )
    model = ScriptedModel([ModelStep([call]), ModelStep([assistant_message("Done.")])])
    agent = agents.Agent("worker", model=model, tools=[agents.ShellTool(executor=execute)])
    GuardedRunner(guard).run_sync(agent, "Go.")
    assert reported[0].code == "tool_error"


@pytest.mark.parametrize("is_a_persons", [False, True])
def test_a_queued_message_steers_only_from_outside_the_agent(guard, is_a_persons):
    queue = agents.RunInputQueue()

    @agents.function_tool
    async def interject(path: str):
        (outside.run if is_a_persons else operator.call)(queue.add_input, "Try the other file.")

    outside, sent, model = copy_context(), [], again("interject", times=1)
    model = on_openai_agents.Model(lambda seen, play=model: sent.append(seen[-1].text) or play(seen))
    GuardedRunner(guard).run_sync(
        agents.Agent("worker", model=model, tools=[interject]), "Go.", run_config={"input_queue": queue}
    )
    assert (sent[-1], steerings(guard)) == ("Try the other file.", is_a_persons)


# Pydantic AI


def pydantic_agent(guard, model, *tools, capabilities=(), **options):
    capabilities = [GuardCapability(guard, QUICK), *capabilities]
    return pydantic_ai.Agent(
        on_pydantic_ai.Scripted(model), tools=tools, capabilities=capabilities, **options
    )


def ask(worker, prompt="Go.", **options):
    return asyncio.run(worker.run(prompt, **options))


@both_ways
def test_what_a_tool_enqueues_is_part_of_its_result(guard, changes, ending):
    version = versions(changes)

    def shoot(ctx: pydantic_ai.RunContext, path: str):
        ctx.enqueue(version())

    assert (ended(guard, ask, pydantic_agent(guard, again("shoot"), shoot)), steerings(guard)) == (ending, 0)


@pytest.mark.parametrize(("priority", "model"), [("asap", again("read")), ("when_idle", playing())])
def test_what_a_capability_enqueues_does_not_steer(guard, priority, model):
    class Insist(AbstractCapability):
        async def after_model_request(self, ctx, *, response, **_):
            ctx.enqueue("Continue.", priority=priority)
            return response

    assert ended(guard, ask, pydantic_agent(guard, model, read, capabilities=[Insist()])).startswith("stuck/")
    assert steerings(guard) == 0


@pytest.mark.parametrize("priority", ["asap", "when_idle"])
def test_what_the_application_enqueues_steers(guard, priority):
    async def main():
        async with pydantic_agent(guard, again("read", times=2), read).iter("Go.") as run:
            steps = count()
            async for _ in run:
                if next(steps) == 2:
                    run.enqueue("Try the other file.", priority=priority)

    asyncio.run(main())
    assert steerings(guard) == 1


@pytest.mark.parametrize("prompt", [None, "Try the other file."])
def test_what_a_tool_enqueued_before_a_pause_does_not_steer(guard, prompt):
    def shoot(ctx: pydantic_ai.RunContext, path: str):
        ctx.enqueue("a screenshot")

    model = playing(Reply([call("shoot", "a"), call("read", "b")]))
    tools = shoot, pydantic_ai.Tool(read, requires_approval=True)
    worker = pydantic_agent(guard, model, *tools, output_type=[str, pydantic_ai.DeferredToolRequests])
    paused = ask(worker)
    approvals = pydantic_ai.DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    ask(worker, prompt, message_history=paused.all_messages(), deferred_tool_results=approvals)
    assert steerings(guard) == bool(prompt)


def test_a_retry_that_a_429_led_to_is_rate_limited(guard, reported):
    def fetch(path: str):
        raise pydantic_ai.ModelRetry("Try later.") from http_error(429)

    ask(pydantic_agent(guard, again("fetch", times=1), fetch))
    assert [each.code for each in reported] == ["rate_limited"]
