"""What a wire is: the core's only code that touches sockets. All above is written once, as coroutines.

redis-py's connections are used without its clients and pools, which resend silently, block for up to a
minute, fail past 100 callers, and cost more than the round call.
"""

from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from redis.exceptions import ResponseError

Command = tuple[Any, ...]

MOST_CONNECTIONS = 64
# Each connection made allows one more. A TLS connection costs as much as hundreds of calls, so a burst that
# opened them all at once would spend its whole timeout on that.
FIRST_CONNECTIONS = 4


class PoolBusy(Exception):
    """No connection came free in time, though Redis was answering this guard's other callers."""


@dataclass(frozen=True, eq=False)
class Node:
    """One server, and the redis-py connection class and settings that reach it."""

    name: str
    connection_class: Any
    settings: Mapping[str, Any]

    def options(self, timeout: float | None, retry: object) -> dict[str, Any]:
        return {**self.settings, "socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": retry}

    def connection(self, timeout: float | None, retry: object) -> Any:
        return self.connection_class(**self.options(timeout, retry))


class Connections(Protocol):
    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        """Send commands on one connection, and read a reply to each within `wait`. Raises the first error."""

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        """Hand a call to this wire's kind of user: as its result, or as something to await."""


def raise_first_error(replies: list[Any]) -> None:
    for reply in replies:
        if isinstance(reply, ResponseError):
            raise reply
