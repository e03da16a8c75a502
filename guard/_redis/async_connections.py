"""Pool connections to Redis for asyncio code."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import redis.asyncio.retry
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from guard._redis.async_link import AsyncLink
from guard._redis.connections import (
    FIRST_CONNECTIONS,
    MOST_CONNECTIONS,
    Command,
    Node,
    PoolBusy,
    raise_first_error,
)


class _AsyncPool:
    """Hold one event loop's connections to one server, and limit how many are in use."""

    def __init__(self) -> None:
        self.idle: list[AsyncLink] = []
        self.answers = 0
        self.permits = asyncio.Semaphore(FIRST_CONNECTIONS)
        self._more = iter(range(FIRST_CONNECTIONS, MOST_CONNECTIONS))
        self._tls: Any = None

    def link(self, node: Node) -> AsyncLink:
        connection = node.connection(None, redis.asyncio.retry.Retry(NoBackoff(), 0))
        if hasattr(connection, "ssl_context"):  # shared, as loading certificates blocks the event loop
            self._tls = connection.ssl_context = self._tls or connection.ssl_context
        return AsyncLink(connection)

    def grow(self) -> None:
        """Allow one more connection, up to `MOST_CONNECTIONS`."""
        if next(self._more, None):
            self.permits.release()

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
                await self.idle.pop().close()


class AsyncConnections:
    """Keep separate pools for each event loop, since a connection cannot move between loops."""

    def __init__(self) -> None:
        self._loops: dict[asyncio.AbstractEventLoop, tuple[defaultdict[Node, _AsyncPool], object]] = {}

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            self._forget_closed_loops()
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
        link = pool.link(node) if is_new else pool.idle.pop()
        try:
            replies = await link.exchange(b"".join(map(pack_command, commands)), len(commands), wait)
        except BaseException:
            pool.idle.append(link)
            await pool.drop_idle()
            raise
        finally:
            pool.permits.release()
        pool.idle.append(link)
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

    def _forget_closed_loops(self) -> None:
        """Close the sockets of loops that were closed without a shutdown, as by a bare `loop.close()`."""
        for loop in list(self._loops):
            if loop.is_closed():
                pools, _ = self._loops.pop(loop, ({}, None))  # another thread may be here too
                for pool in pools.values():
                    for link in pool.idle:
                        link.close_without_loop()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self._forget_closed_loops()
        pools, _ = self._loops.get(asyncio.get_running_loop(), ({}, None))
        for pool in list(pools.values()):
            await pool.drop_idle()

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        return call
