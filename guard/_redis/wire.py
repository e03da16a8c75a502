"""The only code that touches sockets: a blocking and an asyncio wire with one interface.

Everything above is written once, as coroutines. On the blocking wire they never suspend, so
`BlockingWire.run` completes one in a single step, with no event loop.

redis-py's connections are used without its clients and pools, which resend silently, block for up to a
minute, fail past 100 callers, and cost more than the round trip.
"""

import asyncio
import os
import queue
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

import redis.asyncio.retry
import redis.retry
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.exceptions import RedisError, ResponseError

T = TypeVar("T")
Command = tuple[Any, ...]

MOST_CONNECTIONS = 64
# Each connection made allows one more. A TLS connection costs as much as hundreds of calls, so a burst that
# opened them all at once would spend its whole timeout on that.
FIRST_CONNECTIONS = 4
_LATE_SECONDS = 0.005


class Crowded(Exception):
    """No connection came free in time, though Redis was answering this guard's other callers."""


@dataclass(frozen=True, eq=False)
class Node:
    """One server, and the redis-py connection class and settings that reach it."""

    name: str
    connection_class: Any
    settings: Mapping[str, Any]

    def connection(self, timeout: float | None, retry: object) -> Any:
        ours = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": retry}
        return self.connection_class(**{**self.settings, **ours})


class Wire(Protocol):
    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        """Send commands on one connection, and read a reply to each within `wait`. Raises the first error."""

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        """Hand a call to this wire's kind of user: as its result, or as something to await."""


def complete(call: Coroutine[Any, Any, T]) -> T:
    try:
        call.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call was suspended")


class _BlockingPool:
    def __init__(self) -> None:
        self.idle: list[Any] = []
        self.answers = 0
        self.permits: queue.SimpleQueue[None] = queue.SimpleQueue()  # a semaphore, but in C
        self._more = iter(range(FIRST_CONNECTIONS, MOST_CONNECTIONS))
        for _ in range(FIRST_CONNECTIONS):
            self.permits.put(None)

    def grow(self) -> None:
        if next(self._more, None):
            self.permits.put(None)

    def take(self) -> Any:
        try:
            return self.idle.pop()
        except IndexError:
            return None

    def drop_idle(self) -> None:
        while connection := self.take():
            connection.disconnect()


class BlockingWire:
    """Keeps connections that wait the `usual_wait`; a shorter wait gets a connection for itself."""

    def __init__(self, usual_wait: float | None) -> None:
        self._usual_wait = usual_wait
        self._pools: defaultdict[Node, _BlockingPool] = defaultdict(_BlockingPool)
        _blocking_wires.add(self)

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        pool, is_usual = self._pools[node], wait == self._usual_wait
        if pool.permits.empty() and wait is not None:
            wait /= 2  # half to queue, half for the reply
        answers = pool.answers
        try:
            pool.permits.get(timeout=wait)
        except queue.Empty:
            raise (Crowded if pool.answers != answers else TimeoutError) from None
        connection = None
        try:
            kept = is_usual and pool.take()
            connection = kept or node.connection(
                self._usual_wait if is_usual else wait, redis.retry.Retry(NoBackoff(), 0)
            )
            connection.send_packed_command([b"".join(map(pack_command, commands))], False)
            replies = [self._read(connection) for _ in commands]
            if is_usual:
                pool.idle.append(connection)
            else:
                connection.disconnect()
            if not kept:
                pool.grow()
        except BaseException:
            if connection:
                connection.disconnect()
            pool.drop_idle()  # whatever broke this one has probably broken them
            raise
        finally:
            pool.permits.put(None)
        _raise_first_error(replies)
        pool.answers += 1
        return replies

    @staticmethod
    def _read(connection: Any) -> Any:
        try:
            return connection.read_response()
        except ResponseError as error:
            return error

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.drop_idle()

    run = staticmethod(complete)


_blocking_wires: WeakSet[BlockingWire] = WeakSet()


def _forget_parents_connections() -> None:
    for wire in _blocking_wires:
        wire._pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_connections)


class _AsyncPool:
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
        if next(self._more, None):
            self.permits.release()

    def watch(self, timer: asyncio.Timeout, wait: float, loop: asyncio.AbstractEventLoop) -> None:
        """Set `timer` only if the reply is late: a timer for each call would cost a tenth of it."""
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
        answers = self.answers
        try:
            async with asyncio.timeout(wait):
                await self.permits.acquire()
        except TimeoutError:
            raise (Crowded if self.answers != answers else TimeoutError) from None

    async def drop_idle(self) -> None:
        while self.idle:
            with suppress(RedisError):
                await self.idle.pop().disconnect(nowait=True)


class AsyncWire:
    """Keeps connections for each event loop that uses it, as they can't move between loops."""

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
                replies = [await self._read(connection) for _ in commands]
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
        _raise_first_error(replies)
        pool.answers += 1
        return replies

    @staticmethod
    async def _read(connection: Any) -> Any:
        try:
            return await connection.read_response()
        except ResponseError as error:
            return error

    async def _close_with(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """`asyncio.run` closes suspended generators as it ends: the one hook into a loop's shutdown."""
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


def _raise_first_error(replies: list[Any]) -> None:
    for reply in replies:
        if isinstance(reply, ResponseError):
            raise reply
