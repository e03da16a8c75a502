"""Wraps the SDK's three ways to run an agent, attaching an `Invocation` to each."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, StreamEvent, TResponseInputItem

from guard import AsyncGuard, Guard, Policy
from guard.integrations._core import TurnDriver
from guard.integrations.openai_agents._invocation import Invocation

Input = str | list[TResponseInputItem] | RunState[Any]


class GuardedRunner:
    """Takes the arguments of `agents.Runner`, but `max_turns` defaults to `None`: the policy has one."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        invocation = Invocation(self._driver, starting_agent, input, options)
        if resumed := invocation.run_to_check():
            await self._driver.call_async(self._driver.raise_if_stopped, resumed)
        try:
            with invocation.running():
                result = await Runner.run(starting_agent, input, **invocation.options)
        except BaseException:
            await self._driver.call_async(invocation.close)
            raise
        invocation.attach(result)
        await invocation.settle(result)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        invocation = self._checked(starting_agent, input, options)
        try:
            with invocation.running():
                result = Runner.run_sync(starting_agent, input, **invocation.options)
        except BaseException:
            self._driver.call_blocking(invocation.close)
            raise
        invocation.attach(result)
        # The SDK keeps this loop open for its sessions; `asyncio.run` would unset it.
        asyncio.get_event_loop().run_until_complete(invocation.settle(result))
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """Start a stream. Its `stream_events()` raises the guard's errors, and judges the answer last."""
        invocation = self._checked(starting_agent, input, options)
        with invocation.running():
            result = Runner.run_streamed(starting_agent, input, **invocation.options)
        invocation.attach(result)
        unguarded: Any = result.stream_events

        async def stream_events() -> AsyncIterator[StreamEvent]:
            try:
                with invocation.ending():
                    async with aclosing(unguarded()) as events:
                        async for event in events:
                            yield event
            except BaseException:
                await self._driver.call_async(invocation.close)
                raise
            await invocation.settle(result)

        result.stream_events = stream_events  # type: ignore[method-assign]
        return result

    def _checked(self, agent: Agent[Any], input: Input, options: dict[str, Any]) -> Invocation:
        """Make the invocation, and raise if its run has ended.

        This blocks even for a stream, which starts as soon as its event loop is free.
        """
        invocation = Invocation(self._driver, agent, input, options)
        if resumed := invocation.run_to_check():
            self._driver.call_blocking(self._driver.raise_if_stopped, resumed)
        return invocation
