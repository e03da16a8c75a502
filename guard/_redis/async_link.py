"""This module exchanges commands with Redis on one asyncio connection.

redis-py connects, logs in and carries the first exchange. A protocol then takes its socket over, because
the layers of streams, coroutines and timeouts in between are a large part of what a call costs.
"""

import asyncio
import math
from asyncio.trsock import TransportSocket
from contextlib import suppress
from typing import Any

import hiredis
import redis.asyncio
from redis.asyncio.connection import DefaultParser
from redis.exceptions import ConnectionError, InvalidResponse, RedisError, ResponseError

from guard._redis.faults import ConnectionClosed

# Any other class, such as fakeredis's, may send and read in a way of its own.
_PLAIN = (redis.asyncio.Connection, redis.asyncio.SSLConnection, redis.asyncio.UnixDomainSocketConnection)


class AsyncLink:
    """Carry one exchange at a time. Close it after one that raises."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._protocol: _RedisProtocol | None = None

    async def exchange(self, packed: bytes, count: int, wait: float | None) -> list[Any]:
        """Send `count` packed commands, and return their replies, error replies included, within `wait`."""
        if self._protocol:
            return await self._protocol.exchange(packed, count, wait)
        async with asyncio.timeout(wait):
            await self._connection.send_packed_command(packed, False)
            replies = [await self._read_reply() for _ in range(count)]
        # redis-py has no public way to its streams. A transport reports its end only once.
        if type(self._connection) in _PLAIN and not self._connection._reader.at_eof():
            self._protocol = _RedisProtocol(self._connection._writer.transport)
        return replies

    async def _read_reply(self) -> Any:
        try:
            return await self._connection.read_response()
        except ResponseError as error:  # the rest must still be read
            return error

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)

    def close_without_loop(self) -> None:
        """Close the socket of a link whose event loop is closed, for which asyncio has no public way."""
        writer = self._connection._writer
        if isinstance(writer, asyncio.StreamWriter):
            socket = writer.get_extra_info("socket")
            with suppress(RuntimeError):  # marks it as closed, and fails to schedule the rest
                writer.transport.abort()
            if isinstance(socket, TransportSocket):  # uvloop has closed its own
                socket._sock.close()  # type: ignore[attr-defined]


class _RedisProtocol(asyncio.Protocol):
    """Take over an open transport, and resolve one future with the replies of each exchange."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._reader = hiredis.Reader(InvalidResponse, DefaultParser.parse_error)
        self._answer: asyncio.Future[list[Any]] | None = None
        self._replies: list[Any] = []
        self._count = 0
        self._deadline = self._next_check = math.inf
        transport.set_protocol(self)

    def exchange(self, packed: bytes, count: int, wait: float | None) -> asyncio.Future[list[Any]]:
        if self._transport.is_closing():
            raise ConnectionClosed
        self._transport.write(packed)
        self._answer, self._replies, self._count = self._loop.create_future(), [], count
        self._deadline = math.inf if wait is None else self._loop.time() + wait
        self._watch_deadline()
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        try:
            while (reply := self._reader.gets()) is not False:
                if isinstance(reply, ConnectionError):  # such as LOADING or NOAUTH
                    raise reply
                if not isinstance(reply, hiredis.PushNotification):
                    self._replies.append(reply)
        except RedisError as error:
            self._fail(error)
            self._transport.close()
        if self._answer and not self._answer.done() and len(self._replies) >= self._count:
            self._answer.set_result(self._replies[: self._count])

    def connection_lost(self, error: Exception | None) -> None:
        lost = ConnectionError(f"Connection lost: {error}") if error else ConnectionClosed()
        lost.__cause__ = error
        self._fail(lost)

    def _watch_deadline(self) -> None:
        """Set a timer unless one is due in time, since a timer for each call adds a tenth to its CPU time."""
        if self._deadline < self._next_check:
            self._next_check = self._deadline
            self._loop.call_at(self._deadline, self._check_deadline, self._deadline)

    def _check_deadline(self, now: float) -> None:
        if now == self._next_check:
            self._next_check = math.inf
        if now >= self._deadline:
            self._fail(TimeoutError())
        else:
            self._watch_deadline()

    def _fail(self, error: Exception) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
