"""Define the interface that the blocking and the asyncio connections share.

Only they touch sockets, so the code above them is written once, as coroutines. They use redis-py's
connections without its clients and pools, which resend silently, block for up to a minute, fail past
100 callers, and cost more than the round trip.
"""

from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from redis.exceptions import ResponseError

type Command = tuple[Any, ...]

MOST_CONNECTIONS = 64
# Each connection made allows one more. A TLS connection costs as much as hundreds of calls, so a burst that
# opened them all at once would spend its whole timeout on that.
FIRST_CONNECTIONS = 4


class PoolBusy(Exception):
    """No connection came free in time, though Redis was answering this guard's other callers."""


@dataclass(frozen=True, eq=False)
class Node:
    """Name one server, and hold the redis-py connection class and settings that reach it."""

    name: str
    connection_class: Any
    settings: Mapping[str, Any] = field(repr=False)  # they hold the password

    def options(self, timeout: float | None, retry: object) -> dict[str, Any]:
        return {**self.settings, "socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": retry}

    def connection(self, timeout: float | None, retry: object) -> Any:
        return self.connection_class(**self.options(timeout, retry))


class Connections(Protocol):
    """Send commands and read their replies, either by blocking or on an event loop."""

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        """Send commands on one connection, and return the replies within `wait` or raise the first error."""

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        """Return the result of `call` to blocking code, or `call` itself for asyncio code to await."""


def raise_first_error(replies: list[Any]) -> None:
    for reply in replies:
        if isinstance(reply, ResponseError):
            raise reply
