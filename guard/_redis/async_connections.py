"""This module pools connections to Redis for asyncio code."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import redis.asyncio.retry
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.exceptions import RedisError, ResponseError

from guard._redis.connections import (
    FIRST_CONNECTIONS,
    MOST_CONNECTIONS,
    Command,
    Node,
    PoolBusy,
    raise_first_error,
)

_LATE_SECONDS = 0.005


class _AsyncPool:
    """Holds one event loop's connections to one server, and limits how many are in use."""

    def __init__(self) -> None:
        self.idle: list[Any] = []
        self.answers = 0
        self.permits = asyncio.Semaphore(FIRST_CONNECTIONS)
        self._more = iter(range(FIRST_CONNECTIONS, MOST_CONNECTIONS))
        self._tls: Any = None
        self.in_flight: dict[asyncio.Timeout, float] = {}
        self._is_watching = False

    def connection(self, node: Node) -> Any:
        connection = node.connection(None, redis.asyncio.retry.Retry(NoBackoff(), 0))
        if hasattr(connection, "ssl_context"):  # shared, as loading certificates blocks the event loop
            self._tls = connection.ssl_context = self._tls or connection.ssl_context
        return connection

    def grow(self) -> None:
        """Allow one more connection, up to `MOST_CONNECTIONS`."""
        if next(self._more, None):
            self.permits.release()

    def watch(self, timer: asyncio.Timeout, wait: float, loop: asyncio.AbstractEventLoop) -> None:
        """Set `timer` only if the reply is late, since a timer makes a call a tenth slower."""
        self.in_flight[timer] = loop.time() + wait
        if not self._is_watching:
            self._is_watching = True
            loop.call_later(_LATE_SECONDS, self._set_timers)

    def _set_timers(self) -> None:
        self._is_watching = False
        while self.in_flight:
            timer, deadline = self.in_flight.popitem()
            timer.reschedule(deadline)

    async def queue(self, wait: float) -> None:
        """Wait for a permit, and raise `PoolBusy` if none comes although Redis is answering others."""
        answers = self.answers
        try:
            async with asyncio.timeout(wait):
                await self.permits.acquire()
        except TimeoutError:
            raise (PoolBusy if self.answers != answers else TimeoutError) from None

    async def drop_idle(self) -> None:
        while self.idle:
            with suppress(RedisError):
                await self.idle.pop().disconnect(nowait=True)


class AsyncConnections:
    """Keeps separate pools for each event loop, since a connection cannot move between loops."""

    def __init__(self) -> None:
        self._loops: dict[asyncio.AbstractEventLoop, tuple[defaultdict[Node, _AsyncPool], object]] = {}

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            closer = self._close_with(loop)
            self._loops[loop] = defaultdict(_AsyncPool), closer
            await anext(closer)
        pool = self._loops[loop][0][node]
        if pool.permits.locked() and wait is not None:
            wait /= 2  # half to queue, half for the reply
            await pool.queue(wait)
        else:
            await pool.permits.acquire()
        is_new = not pool.idle
        connection = pool.connection(node) if is_new else pool.idle.pop()
        try:
            async with asyncio.timeout(None) as timer:
                if wait:
                    pool.watch(timer, wait, loop)
                await connection.send_packed_command(b"".join(map(pack_command, commands)), False)
                replies = []
                for _ in commands:
                    try:
                        replies.append(await connection.read_response())
                    except ResponseError as error:  # the rest must still be read
                        replies.append(error)
        except BaseException:
            pool.in_flight.pop(timer, None)
            pool.idle.append(connection)
            await pool.drop_idle()
            raise
        finally:
            pool.permits.release()
        pool.in_flight.pop(timer, None)
        pool.idle.append(connection)
        if is_new:
            pool.grow()
        raise_first_error(replies)
        pool.answers += 1
        return replies

    async def _close_with(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """Close the loop's connections when the loop shuts down.

        This is a generator because asyncio's only shutdown hook is that it closes suspended generators.
        """
        try:
            yield
        finally:
            for pool in self._loops.pop(loop)[0].values():
                await pool.drop_idle()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        pools, _ = self._loops.get(asyncio.get_running_loop(), ({}, None))
        for pool in list(pools.values()):
            await pool.drop_idle()

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        return call
