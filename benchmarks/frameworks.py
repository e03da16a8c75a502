"""Each adapter against its framework alone: ten scripted model calls, after a short or a long history."""

import asyncio
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import count, product
from typing import Any

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai import messages as parts
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.timing import TEXT, Rows, Times, new_text, repeated
from guard import AsyncGuard, Guard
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


def _langchain(guard: Guard | AsyncGuard | None, turns: int, runner: asyncio.Runner | None) -> Invocation:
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
    agent = create_agent(Model(), [read], middleware=[GuardMiddleware(guard)] if guard else [])
    state: Any = {"messages": [*past, HumanMessage("Go.")]}
    return lambda: runner.run(agent.ainvoke(state), context=copy_context()) if runner else agent.invoke(state)


def _pydantic_ai(guard: Guard | AsyncGuard | None, turns: int, runner: asyncio.Runner | None) -> Invocation:
    paths = _paths()

    def reply(path: str | None) -> parts.ModelResponse:
        part = parts.ToolCallPart("read", {"path": path}, path) if path else parts.TextPart("ok")
        return parts.ModelResponse([part], usage=RequestUsage(input_tokens=9, output_tokens=1))

    async def model(*_: Any) -> parts.ModelResponse:
        return reply(next(paths))

    past: list[parts.ModelMessage] = [parts.ModelRequest([parts.UserPromptPart("Go.")])]
    for n in range(turns):
        past += [reply(str(n)), parts.ModelRequest([parts.ToolReturnPart("read", TEXT, str(n))])]
    guards = [GuardCapability(guard)] if guard else []
    agent = pydantic_ai.Agent(FunctionModel(model), tools=[read], capabilities=guards)
    if runner:
        return lambda: runner.run(agent.run("Go on.", message_history=past))
    return partial(agent.run_sync, "Go on.", message_history=past)


def _openai_agents(guard: Guard | AsyncGuard | None, turns: int, runner: asyncio.Runner | None) -> Invocation:
    paths, tool = _paths(), agents.function_tool(read)
    past: list[Any] = [{"role": "user", "content": "Go."}]
    for n in map(str, range(turns)):
        past.append({"type": "function_call", "call_id": n, "name": "read", "arguments": "{}"})
        past.append({"type": "function_call_output", "call_id": n, "output": TEXT})
    agent_runner: Any = GuardedRunner(guard) if guard else agents.Runner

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
    builds = {"LangChain": _langchain, "Pydantic AI": _pydantic_ai, "OpenAI Agents": _openai_agents}
    for name, style, turns in product(builds, ("blocking", "asyncio"), (10, 500)):
        guard = (Guard if style == "blocking" else AsyncGuard).from_url(url)
        with asyncio.Runner() as runner:
            build = partial(builds[name], turns=turns, runner=runner if style == "asyncio" else None)
            works: dict[str, Invocation] = {
                "guarded": build(guard),
                "alone": partial(_without_callbacks, build(None)),
            }
            times = Times({key: repeated(work) for key, work in works.items()}, 1, 31 if turns == 10 else 9)
        alone = times.microseconds("alone") / CALLS / 1000
        yield (
            f"{name}, {style}, {turns} turns of history",
            f"{times.ratio('guarded', 'alone'):.2f}x its own {alone:.1f} ms a call",
        )
