"""Keep a guard's store inside the process, on fakeredis."""

import re
from collections.abc import Coroutine, Sequence
from hashlib import sha1
from typing import Any

from redis.exceptions import ResponseError

from guard._redis.connections import Command, Connections, Node
from guard._redis.topology import Topology

_LIBRARY = b"#!lua name=%b\nredis.register_function('%b', function(KEYS, ARGV) %b\nend)"
_LIBRARY_LINE = re.compile(r"user_function:(\d+)")


class Memory(Topology):
    """Route every key to one fakeredis server in this process."""

    def adapted(self, connections: Connections) -> Connections:
        return _ScriptsAsFunctions(connections)


class _ScriptsAsFunctions:
    """Send scripts as Redis functions, which fakeredis compiles once and not at every call."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._functions: dict[bytes, bytes] = {}  # their names, by the script's SHA-1

    async def exchange(self, node: Node, commands: Sequence[Command], wait: float | None) -> list[Any]:
        calls = [await self._as_call(node, command, wait) for command in commands]
        try:
            return await self._connections.exchange(node, calls, wait)
        except ResponseError as error:
            error.args = (_LIBRARY_LINE.sub(lambda line: f"user_script:{int(line[1]) - 1}", str(error)),)
            raise

    async def _as_call(self, node: Node, command: Command, wait: float | None) -> Command:
        match command:
            case ("EVAL" | b"EVAL", source, *arguments):
                return ("FCALL", await self._load(node, source, wait), *arguments)
            case ("EVALSHA" | b"EVALSHA", sha, *arguments) if sha in self._functions:
                return ("FCALL", self._functions[sha], *arguments)
        return command

    async def _load(self, node: Node, source: bytes, wait: float | None) -> bytes:
        sha = sha1(source, usedforsecurity=False).hexdigest().encode()
        if sha not in self._functions:
            name = b"script_" + sha
            load = ("FUNCTION", "LOAD", "REPLACE", _LIBRARY % (name, name, source))
            await self._connections.exchange(node, [load], wait)
            self._functions[sha] = name
        return self._functions[sha]

    async def sleep(self, seconds: float) -> None:
        await self._connections.sleep(seconds)

    async def close(self) -> None:
        await self._connections.close()

    def run(self, call: Coroutine[Any, Any, Any]) -> Any:
        return self._connections.run(call)
