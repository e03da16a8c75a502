"""Lets one set of coroutines serve blocking and async frameworks, with either kind of guard."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from functools import cache
from threading import Thread
from typing import Any

from guard import AsyncGuard, Guard
from guard._completion import complete


class GuardCaller:
    """Runs coroutines that await only this guard. With a blocking guard they never suspend."""

    def __init__(self, guard: Guard | AsyncGuard) -> None:
        if not isinstance(guard, Guard | AsyncGuard):
            raise TypeError(f"guard must be a Guard or an AsyncGuard, not {type(guard).__name__}")
        self._guard = guard

    def call_blocking[T](self, call: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Make the call from blocking code."""
        if isinstance(self._guard, AsyncGuard):
            return asyncio.run_coroutine_threadsafe(call(*arguments), _background_loop(os.getpid())).result()
        return complete(call(*arguments))

    async def call_async[T](self, call: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Make the call without blocking the event loop."""
        if isinstance(self._guard, AsyncGuard):
            return await call(*arguments)
        return await asyncio.to_thread(self.call_blocking, call, *arguments)


@cache
def _background_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Return this process's event loop for blocking callers of an `AsyncGuard`.

    The loop is kept, because the guard's connections last only as long as their loop.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="turnguard", daemon=True).start()
    return loop
