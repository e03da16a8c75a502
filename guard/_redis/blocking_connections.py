"""Pool connections to Redis for blocking code.

Its coroutines never suspend, so `complete` finishes each in a single step.
"""

import os
import queue
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import redis.retry
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.exceptions import ResponseError

from guard._completion import complete
from guard._redis.connections import (
    FIRST_CONNECTIONS,
    MOST_CONNECTIONS,
    Command,
    Node,
    PoolBusy,
    raise_first_error,
)


class _BlockingPool:
    """Hold the connections to one server, and limit how many are in use."""

    def __init__(self) -> None:
        self.idle: list[Any] = []
        self.answers = 0
        self.permits: queue.SimpleQueue[None] = queue.SimpleQueue()  # a semaphore, but in C
        self._more = iter(range(FIRST_CONNECTIONS, MOST_CONNECTIONS))
        for _ in range(FIRST_CONNECTIONS):
            self.permits.put(None)

    def grow(self) -> None:
        """Allow one more connection, up to `MOST_CONNECTIONS`."""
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


class BlockingConnections:
    """Pool connections whose timeout is `socket_timeout`, and open a temporary one for a shorter wait."""

    def __init__(self, socket_timeout: float | None) -> None:
        self._socket_timeout = socket_timeout
        self._pools: defaultdict[Node, _BlockingPool] = defaultdict(_BlockingPool)
        _in_use.add(self)

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        pool, is_usual = self._pools[node], wait == self._socket_timeout
        if pool.permits.empty() and wait is not None:
            wait /= 2  # half to queue, half for the reply
        answers = pool.answers
        try:
            pool.permits.get(timeout=wait)
        except queue.Empty:
            raise (PoolBusy if pool.answers != answers else TimeoutError) from None
        connection = None
        try:
            kept = is_usual and pool.take()
            connection = kept or node.connection(
                self._socket_timeout if is_usual else wait, redis.retry.Retry(NoBackoff(), 0)
            )
            connection.send_packed_command([b"".join(map(pack_command, commands))], False)
            replies = []
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except ResponseError as error:  # the rest must still be read
                    replies.append(error)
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
        raise_first_error(replies)
        pool.answers += 1
        return replies

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.drop_idle()

    run = staticmethod(complete)


_in_use: WeakSet[BlockingConnections] = WeakSet()


def _forget_parents_connections() -> None:
    """Empty the pools in a forked child, which must not use its parent's sockets."""
    for connections in _in_use:
        connections._pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_connections)
