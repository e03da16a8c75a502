"""Lets one set of coroutines serve blocking and async frameworks, with either kind of guard."""

import asyncio
import inspect
import os
from collections.abc import Callable, Coroutine
from functools import cache
from threading import Thread
from typing import Any, TypeVar

from guard import AsyncGuard, Guard
from guard._completion import complete

T = TypeVar("T")


class Bridge:
    """Runs coroutines that await only this guard. With a blocking guard they never suspend."""

    def __init__(self, guard: Guard | AsyncGuard) -> None:
        if not isinstance(guard, Guard | AsyncGuard):
            raise TypeError(f"guard must be a Guard or an AsyncGuard, not {type(guard).__name__}")
        self._guard = guard

    def blocking(self, call: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Make the call from blocking code."""
        if isinstance(self._guard, AsyncGuard):
            return asyncio.run_coroutine_threadsafe(call(*arguments), _spare_loop(os.getpid())).result()
        return complete(call(*arguments))

    async def awaited(self, call: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Make the call without blocking the event loop."""
        if isinstance(self._guard, AsyncGuard):
            return await call(*arguments)
        return await asyncio.to_thread(self.blocking, call, *arguments)


async def done(result: Any) -> Any:
    """What a function gives, whether it is blocking or async."""
    return await result if inspect.isawaitable(result) else result


@cache
def _spare_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """For blocking callers of an `AsyncGuard`, whose connections last only as long as their loop."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="turnguard", daemon=True).start()
    return loop
