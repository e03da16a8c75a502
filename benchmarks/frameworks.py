"""Each adapter against its framework alone: ten scripted model calls, after a short or a long history."""

import asyncio
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import count, product
from typing import Any
from uuid import uuid4

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.timing import TEXT, Rows, Times, new_text, repeated, results
from guard import AsyncGuard, Guard, Usage
from guard._completion import complete
from guard._loop.steps import maybe_await
from guard.integrations.langchain import GuardMiddleware
from guard.integrations.langchain._callbacks import guard_callbacks
from guard.integrations.openai_agents import GuardedRunner
from guard.integrations.pydantic_ai import GuardCapability

CALLS = 10
Invocation = Callable[[], object]


def read(path: str) -> str:
    """Read a file."""
    return new_text()


def _paths() -> Iterator[str | None]:
    """What the model reads at each call; `None` is its answer."""
    return (None if number % CALLS == 0 else f"new-{number}" for number in count(1))


class _RoundTrips:
    """Makes the calls that a guarded agent needs, and does nothing else. Without a guard it makes none."""

    def __init__(self, guard: Guard | AsyncGuard | None) -> None:
        self._guard = guard
        self._turn: Any = None

    async def before(self) -> None:
        if self._turn:
            self._turn = await maybe_await(self._turn.next(results()))
        elif self._guard:
            run = await maybe_await(self._guard.start(uuid4().hex))
            self._turn = await maybe_await(run.begin())

    async def after(self) -> None:
        if turn := self._turn:
            await maybe_await(turn.charge(Usage(9, 1)))
            if turn.number == CALLS:
                self._turn = None
                await maybe_await(turn.finish(text="ok"))

    async def around(self, call: Callable[[], Any]) -> Any:
        await self.before()
        reply = await maybe_await(call())
        await self.after()
        return reply


class _BareMiddleware(_RoundTrips, AgentMiddleware):
    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return complete(self.around(partial(handler, request)))

    def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return self.around(partial(handler, request))

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    awrap_tool_call = wrap_tool_call

    def after_agent(self, state: Any, runtime: Any) -> None: ...

    async def aafter_agent(self, state: Any, runtime: Any) -> None: ...


class _BareCapability(_RoundTrips, AbstractCapability[Any]):
    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Any) -> Any:
        return await self.around(partial(handler, request_context))

    async def wrap_tool_execute(self, ctx: Any, *, args: Any, handler: Any, **_: Any) -> Any:
        return await handler(args)


class _BareRunner(_RoundTrips, agents.RunHooks[Any]):
    def __init__(self, guard: Guard | AsyncGuard | None) -> None:
        super().__init__(guard)
        self.run = partial(agents.Runner.run, hooks=self)
        self.run_sync = partial(agents.Runner.run_sync, hooks=self)

    async def on_llm_start(self, *_: Any, **__: Any) -> None:
        await self.before()

    async def on_llm_end(self, *_: Any, **__: Any) -> None:
        await self.after()


def _langchain(adapter: Any, turns: int, runner: asyncio.Runner | None) -> Invocation:
    paths = _paths()

    def reply(path: str | None) -> AIMessage:
        calls = [{"name": "read", "args": {"path": path}, "id": path}] if path else []
        return AIMessage(
            "ok", tool_calls=calls, usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
        )

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, *_: Any, **__: Any) -> Any:
            return self

        def _generate(self, *_: Any, **__: Any) -> ChatResult:
            return ChatResult(generations=[ChatGeneration(message=reply(next(paths)))])

        async def _agenerate(self, *_: Any, **__: Any) -> ChatResult:
            return self._generate()

    past = [each for n in range(turns) for each in (reply(str(n)), ToolMessage(TEXT, tool_call_id=str(n)))]
    agent = create_agent(Model(), [read], middleware=[adapter] if adapter else [])
    state: Any = {"messages": [*past, HumanMessage("Go.")]}
    return lambda: runner.run(agent.ainvoke(state), context=copy_context()) if runner else agent.invoke(state)


def _pydantic_ai(adapter: Any, turns: int, runner: asyncio.Runner | None) -> Invocation:
    paths = _paths()

    def reply(path: str | None) -> parts.ModelResponse:
        part = parts.ToolCallPart("read", {"path": path}, path) if path else parts.TextPart("ok")
        return parts.ModelResponse([part], usage=RequestUsage(input_tokens=9, output_tokens=1))

    async def model(*_: Any) -> parts.ModelResponse:
        return reply(next(paths))

    past: list[parts.ModelMessage] = [parts.ModelRequest([parts.UserPromptPart("Go.")])]
    for n in range(turns):
        past += [reply(str(n)), parts.ModelRequest([parts.ToolReturnPart("read", TEXT, str(n))])]
    agent = pydantic_ai.Agent(FunctionModel(model), tools=[read], capabilities=[adapter] if adapter else [])
    if runner:
        return lambda: runner.run(agent.run("Go on.", message_history=past))
    return partial(agent.run_sync, "Go on.", message_history=past)


def _openai_agents(adapter: Any, turns: int, runner: asyncio.Runner | None) -> Invocation:
    paths, tool = _paths(), agents.function_tool(read)
    past: list[Any] = [{"role": "user", "content": "Go."}]
    for n in map(str, range(turns)):
        past.append({"type": "function_call", "call_id": n, "name": "read", "arguments": "{}"})
        past.append({"type": "function_call_output", "call_id": n, "output": TEXT})
    agent_runner = adapter or agents.Runner

    def invoke() -> object:
        wanted = [next(paths) for _ in range(CALLS)]
        steps = [
            [function_call("read", {"path": path}, call_id=path) if path else assistant_message("ok")]
            for path in wanted
        ]
        model = ScriptedModel(
            steps, default_usage=agents.Usage(requests=1, input_tokens=9, output_tokens=1, total_tokens=10)
        )
        agent = agents.Agent("reader", model=model, tools=[tool])
        if runner:
            return runner.run(agent_runner.run(agent, past, max_turns=None))
        return agent_runner.run_sync(agent, past, max_turns=None)

    return invoke


def _without_callbacks(invoke: Invocation) -> object:
    """Importing the LangChain adapter slows every call, which a program without a guard would be spared."""
    with guard_callbacks.set(None):
        return invoke()


def histories(url: str) -> Rows:
    agents.set_tracing_disabled(True)
    builds = {
        "LangChain": (_langchain, GuardMiddleware, _BareMiddleware),
        "Pydantic AI": (_pydantic_ai, GuardCapability, _BareCapability),
        "OpenAI Agents": (_openai_agents, GuardedRunner, _BareRunner),
    }
    for name, style, turns in product(builds, ("blocking", "asyncio"), (10, 500)):
        guard = (Guard if style == "blocking" else AsyncGuard).from_url(url)
        agent, adapter, bare = builds[name]
        with asyncio.Runner() as runner:
            build = partial(agent, turns=turns, runner=runner if style == "asyncio" else None)
            works: dict[str, Invocation] = {
                "guarded": build(adapter(guard)),
                "alone": partial(_without_callbacks, build(None)),
            }
            if turns == 10:
                works["with empty hooks"] = partial(_without_callbacks, build(bare(None)))
                works["with only the round trips"] = partial(_without_callbacks, build(bare(guard)))
            times = Times({key: repeated(work) for key, work in works.items()}, 1, 31 if turns == 10 else 9)
        alone = times.microseconds("alone") / CALLS / 1000
        yield (
            f"{name}, {style}, {turns} turns of history",
            f"{times.ratio('guarded', 'alone'):.2f}x its own {alone:.1f} ms a call",
        )
        for key in list(works)[2:]:
            yield f"  {key}", f"{times.ratio(key, 'alone'):.2f}x"
