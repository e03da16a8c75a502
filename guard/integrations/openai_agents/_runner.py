"""The SDK's three ways to run an agent, each with one `Invocation` attached."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, StreamEvent, TResponseInputItem

from guard import AsyncGuard, Guard, Policy
from guard.integrations._steward import Steward
from guard.integrations.openai_agents._invocation import Invocation

Input = str | list[TResponseInputItem] | RunState[Any]


class GuardedRunner:
    """Takes the arguments of `agents.Runner`, but `max_turns` defaults to `None`: the policy has one."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None = None) -> None:
        self._steward = Steward(guard, policy)

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        invocation = Invocation(self._steward, starting_agent, input, options)
        if run_id := invocation.run_to_check():
            await self._steward.awaited(self._steward.check, run_id)
        try:
            with invocation.running():
                result = await Runner.run(starting_agent, input, **invocation.options)
        except BaseException:
            await self._steward.awaited(invocation.close)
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
            self._steward.blocking(invocation.close)
            raise
        invocation.attach(result)
        # The SDK keeps this loop open for its sessions; `asyncio.run` would unset it.
        asyncio.get_event_loop().run_until_complete(invocation.settle(result))
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """The guard's errors come from `stream_events()`, and the answer is judged as that ends."""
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
                await self._steward.awaited(invocation.close)
                raise
            await invocation.settle(result)

        result.stream_events = stream_events  # type: ignore[method-assign]
        return result

    def _checked(self, agent: Agent[Any], input: Input, options: dict[str, Any]) -> Invocation:
        """Blocks even for a stream, which starts as soon as its event loop is free."""
        invocation = Invocation(self._steward, agent, input, options)
        if run_id := invocation.run_to_check():
            self._steward.blocking(self._steward.check, run_id)
        return invocation
