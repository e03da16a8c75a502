"""Commands to Redis, sent again until they are answered or the time is up."""

import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from redis.exceptions import AskError, MovedError, RedisError

from guard._errors import GuardUnavailable
from guard._redis.async_wire import AsyncWire
from guard._redis.blocking_wire import BlockingWire
from guard._redis.faults import SILENT, passing_cause
from guard._redis.topology import Topology
from guard._redis.wire import Command, Crowded, Node, Wire

T = TypeVar("T")

DEFAULT_TIMEOUT = 2.0

_jitter = random.SystemRandom()  # leaves a program's seeded generator alone


class Trip:
    """The exchanges of one call, which share a deadline."""

    __slots__ = ("asked", "deadline", "last_node", "server")

    def __init__(self, server: "Server") -> None:
        self.server = server
        self.deadline = time.monotonic() + server.patience
        self.last_node: Node | None = None
        self.asked: Node | None = None

    def exchange(self, node: Node, commands: Sequence[Command]) -> Awaitable[list[Any]]:
        self.last_node = node
        wait = self.server.usual_wait
        if wait is not None and (left := self.deadline - time.monotonic()) < wait:
            wait = max(0.001, left)
        return self.server.wire.exchange(node, commands, wait)

    async def ask(self, node: Node, command: Command) -> Any:
        return (await self.exchange(node, [command]))[0]

    async def send(self, key: bytes, command: Command) -> Any:
        """Send a command about `key` to the server that has it."""
        if self.asked:
            return (await self.exchange(self.asked, [("ASKING",), command]))[1]
        topology = self.server.topology
        node = topology.known(key) or await topology.locate(key, self.ask)
        return (await self.exchange(node, (command,)))[0]

    async def primaries(self) -> list[Node]:
        return await self.server.topology.primaries(self.ask)


class Server:
    """A Redis deployment. With no `timeout`, a reply is awaited for ever but a refusal is not."""

    def __init__(self, topology: Topology, timeout: float | None, *, is_async: bool) -> None:
        self.topology, self.is_async = topology, is_async
        # A margin keeps the error inside the timeout, and one silent connection gets only half of it.
        self.patience = 0.95 * (timeout or DEFAULT_TIMEOUT)
        self.usual_wait = timeout and timeout / 2
        self.wire: Wire = AsyncWire() if is_async else BlockingWire(self.usual_wait)

    async def persist(self, work: Callable[[Trip], Awaitable[T]]) -> T:
        """Do `work`, which must be safe to repeat, until it succeeds."""
        trip, fault, tries = Trip(self), "", 0
        while True:
            try:
                return await work(trip)
            except Crowded:
                trip = Trip(self)  # the timeout is for Redis, not for a queue of our own that is moving
            except (RedisError, OSError) as error:
                name = trip.last_node.name if trip.last_node else self.topology.name
                cause = passing_cause(error, name)
                # A try that the deadline cut short says less than the one before it.
                if not (fault and cause == SILENT and time.monotonic() >= trip.deadline):
                    fault = f"Redis ({name}) {cause}"
                self._reroute(trip, error)
                pause = _jitter.uniform(0.5, 1) * min(0.005 * 2**tries, 0.2) if tries else 0
                if time.monotonic() + pause + 0.05 * self.patience >= trip.deadline:
                    raise GuardUnavailable(fault) from error
                tries += 1
                await self.wire.sleep(pause)

    def _reroute(self, trip: Trip, error: Exception) -> None:
        trip.asked = None
        if isinstance(error, AskError):
            host = error.host or (trip.last_node.settings["host"] if trip.last_node else "")
            node = self.topology.node((host, error.port))
            if not isinstance(error, MovedError):
                trip.asked = node
                return
        self.topology.doubt()
