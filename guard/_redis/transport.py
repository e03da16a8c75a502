"""Send commands to Redis, and resend them until they are answered or the time is up."""

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis.exceptions import AskError, MovedError, RedisError

from guard._errors import GuardUnavailable
from guard._redis.async_connections import AsyncConnections
from guard._redis.blocking_connections import BlockingConnections
from guard._redis.connections import Command, Node, PoolBusy
from guard._redis.faults import SILENT, transient_cause
from guard._redis.topology import Topology

DEFAULT_TIMEOUT = 2.0

_jitter = random.SystemRandom()  # leaves a program's seeded generator alone


class TimedCall:
    """Send the commands of one call, under one deadline."""

    __slots__ = ("deadline", "last_node", "redirected_to", "transport")

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.deadline = time.monotonic() + transport.time_limit
        self.last_node: Node | None = None
        self.redirected_to: Node | None = None

    def exchange(self, node: Node, commands: Sequence[Command]) -> Awaitable[list[Any]]:
        """Send commands to `node`, and wait for the replies no longer than the deadline."""
        self.last_node = node
        wait = self.transport.socket_timeout
        if wait is not None and (left := self.deadline - time.monotonic()) < wait:
            wait = max(0.001, left)
        return self.transport.connections.exchange(node, commands, wait)

    async def ask(self, node: Node, command: Command) -> Any:
        """Send one command to `node`, and return its reply."""
        return (await self.exchange(node, [command]))[0]

    async def send(self, key: bytes, command: Command) -> Any:
        """Send a command about `key` to the server that has it."""
        if self.redirected_to:
            return (await self.exchange(self.redirected_to, [("ASKING",), command]))[1]
        topology = self.transport.topology
        node = topology.known(key) or await topology.locate(key, self.ask)
        return (await self.exchange(node, (command,)))[0]

    async def primaries(self) -> list[Node]:
        return await self.transport.topology.primaries(self.ask)


class Transport:
    """Make calls to one Redis deployment, and retry them through transient faults.

    With no `timeout`, it waits for a reply for ever, but retries a fault only for `DEFAULT_TIMEOUT`.
    """

    def __init__(self, topology: Topology, timeout: float | None, *, is_async: bool) -> None:
        self.topology, self.is_async = topology, is_async
        # A margin keeps the error inside the timeout, and one silent connection gets only half of it.
        self.time_limit = 0.95 * (timeout or DEFAULT_TIMEOUT)
        self.socket_timeout = timeout and timeout / 2
        self.connections = topology.adapted(
            AsyncConnections() if is_async else BlockingConnections(self.socket_timeout)
        )

    async def retrying[T](self, work: Callable[[TimedCall], Awaitable[T]]) -> T:
        """Do `work`, which must be safe to repeat, until it succeeds."""
        call, fault, tries = TimedCall(self), "", 0
        while True:
            try:
                return await work(call)
            except PoolBusy:
                call = TimedCall(self)  # the timeout is for Redis, not for a queue of our own that is moving
            except (RedisError, OSError) as error:
                name = call.last_node.name if call.last_node else self.topology.name
                cause = transient_cause(error, name)
                # A try that the deadline cut short says less than the one before it.
                if not (fault and cause == SILENT and time.monotonic() >= call.deadline):
                    fault = f"Redis ({name}) {cause}"
                self._reroute(call, error)
                pause = _jitter.uniform(0.5, 1) * min(0.005 * 2**tries, 0.2) if tries else 0
                if time.monotonic() + pause + 0.05 * self.time_limit >= call.deadline:
                    raise GuardUnavailable(fault) from error
                tries += 1
                await self.connections.sleep(pause)

    def _reroute(self, call: TimedCall, error: Exception) -> None:
        """Follow an ASK redirect on the next try, or else have the primaries looked up again."""
        call.redirected_to = None
        if isinstance(error, AskError):
            host = error.host or (call.last_node.settings["host"] if call.last_node else "")
            node = self.topology.node((host, error.port))
            if not isinstance(error, MovedError):
                call.redirected_to = node
                return
        self.topology.invalidate()
