"""Wraps the SDK's ways to run an agent, attaching an `Invocation` to each."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, StreamEvent, TResponseInputItem
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.tool_context import ToolContext

from guard import AsyncGuard, Guard, Policy
from guard.integrations._core import TurnDriver, current_scope
from guard.integrations._core.calling import blocking_caller
from guard.integrations.openai_agents import _patches
from guard.integrations.openai_agents._account import current_account
from guard.integrations.openai_agents._invocation import Invocation, without_guard

Input = str | list[TResponseInputItem] | RunState[Any]


class GuardedRunner:
    """Takes the arguments of `agents.Runner`, but `max_turns` defaults to `None`: the policy has one."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)
        _patches.install()

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        invocation = self._invocation(starting_agent, input, options)
        return await _run(invocation, partial(Runner.run, starting_agent, input))

    @blocking_caller()
    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        invocation = self._invocation(starting_agent, input, options)
        _open_blocking(invocation)
        # The SDK leaves its event loop open for its sessions; `asyncio.run` would unset it.
        try:
            with invocation.running():
                result = Runner.run_sync(starting_agent, input, **invocation.options)
        except BaseException as error:
            if not (loop := asyncio.get_event_loop()).is_running():  # or else the SDK has refused to start
                loop.run_until_complete(invocation.fail(error))
            raise
        invocation.attach(result)
        asyncio.get_event_loop().run_until_complete(invocation.settle(result))
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """Start a stream. Its `stream_events()` raises the guard's errors, and judges the answer last."""
        invocation = self._invocation(starting_agent, input, options)
        return _run_streamed(invocation, partial(Runner.run_streamed, starting_agent, input))

    def _invocation(self, agent: Agent[Any], input: Input, options: dict[str, Any]) -> Invocation:
        if not isinstance(default := get_default_agent_runner(), _NestedRunner):
            set_default_agent_runner(_NestedRunner(default))
        return Invocation(self._driver, current_scope(), agent, input, options)


class _NestedRunner(AgentRunner):
    """Stands behind `agents.Runner`, to guard each agent that a guarded agent uses as a tool."""

    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        start = partial(self._runner.run, starting_agent, input)
        invocation = _agent_tool_invocation(starting_agent, input, options)
        return await (_run(invocation, start) if invocation else start(**_own_options(options)))

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        return self._runner.run_sync(starting_agent, input, **_own_options(options))

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        start = partial(self._runner.run_streamed, starting_agent, input)
        invocation = _agent_tool_invocation(starting_agent, input, options)
        return _run_streamed(invocation, start) if invocation else start(**_own_options(options))


def _agent_tool_invocation(agent: Agent[Any], input: Input, options: dict[str, Any]) -> Invocation | None:
    """Return an invocation if the agent is run by its `as_tool()`, within a guarded one."""
    caller, context = current_account.get(), options.get("context")
    if not (caller and isinstance(context, ToolContext)) or isinstance(options.get("hooks"), Invocation):
        return None
    tools = context.agent.tools if context.agent else ()
    if not any(getattr(tool, "_agent_instance", None) is agent for tool in tools):
        return None
    scope = current_scope()._replace(tool=context.tool_name)
    return Invocation(caller.driver, scope, agent, input, options, caller)


def _own_options(options: dict[str, Any]) -> dict[str, Any]:
    """Keep an unguarded agent out of its caller's turns, even if it is given the caller's run config."""
    if isinstance(options.get("hooks"), Invocation):
        return options
    return options | {"run_config": without_guard(options.get("run_config"))}


async def _run(invocation: Invocation, start: Callable[..., Awaitable[RunResult]]) -> RunResult:
    try:
        if invocation.has_input_guardrails:
            await invocation.account.open()
        with invocation.running():
            result = await start(**invocation.options)
    except BaseException as error:
        await invocation.fail(error)
        raise
    invocation.attach(result)
    await invocation.settle(result)
    return result


def _run_streamed(invocation: Invocation, start: Callable[..., RunResultStreaming]) -> RunResultStreaming:
    _open_blocking(invocation)
    with invocation.running():
        result = start(**invocation.options)
    invocation.attach(result)
    unguarded: Any = result.stream_events

    async def stream_events() -> AsyncIterator[StreamEvent]:
        try:
            async with aclosing(unguarded()) as events:
                async for event in events:
                    yield event
        except BaseException as error:
            await invocation.fail(error)
            raise
        await invocation.settle(result)

    result.stream_events = stream_events  # type: ignore[method-assign]
    return result


def _open_blocking(invocation: Invocation) -> None:
    """Start the run before its input guardrails. A stream starts as soon as its event loop is free."""
    if invocation.has_input_guardrails:
        invocation.account.driver.call_blocking(invocation.account.start)
