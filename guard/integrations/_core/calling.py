"""Lets one set of coroutines serve blocking and async frameworks, with either kind of guard."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Thread, get_ident
from typing import Any

from guard import AsyncGuard, Guard
from guard._completion import complete

_blocking_thread: ContextVar[int | None] = ContextVar("turnguard_blocking_thread", default=None)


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
        """Make the call without blocking the event loop, unless that serves only a blocking caller."""
        if isinstance(self._guard, AsyncGuard):
            return await call(*arguments)
        if _blocking_thread.get() == get_ident():
            return complete(call(*arguments))
        return await asyncio.to_thread(self.call_blocking, call, *arguments)


@contextmanager
def blocking_caller() -> Iterator[None]:
    """Let a blocking guard hold up this thread's event loop, which costs less than a change of thread."""
    with _blocking_thread.set(get_ident()):
        yield


@cache
def _background_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Return this process's event loop for blocking callers of an `AsyncGuard`.

    The loop is kept, because the guard's connections last only as long as their loop.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="turnguard", daemon=True).start()
    return loop
