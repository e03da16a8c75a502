"""This module finds the server that has a key: a single server, a Sentinel primary or a cluster shard."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import RedisError

from guard._errors import GuardError
from guard._redis.connections import Command, Node
from guard._redis.faults import TransientFault

Address = tuple[str, int]
Ask = Callable[[Node, Command], Awaitable[Any]]

# A deposed primary goes on accepting writes, which are all lost, until the Sentinels demote it.
PRIMARY_TRUSTED_SECONDS = 0.5


class Topology:
    """Routes every key to one server. Subclasses look their primaries up, and again after `invalidate`."""

    def __init__(self, node: Node) -> None:
        self.name, self._only = node.name, node

    def known(self, key: bytes) -> Node | None:
        """Return the key's primary without I/O, or `None` if it must be looked up."""
        return self._only

    async def locate(self, key: bytes, ask: Ask) -> Node:
        """Look up the primary of a key that is not `known`."""
        return self._only

    async def primaries(self, ask: Ask) -> list[Node]:
        """Look up every current primary."""
        return [await self.locate(b"", ask)]

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """Return the key's primary, and how many replicas must have a write for it to outlive a failover.

        The primary cannot give that number, since a replica that is being promoted has already left it.
        """
        return self._only, 0

    def invalidate(self) -> None:
        """Mark the known primaries as stale, after a server has failed or redirected a call."""

    def node(self, address: Address) -> Node:
        """Return the node at an address that a redirect or a lookup gave."""
        raise GuardError(f"Redis ({self.name}) is a node of a cluster: use a redis+cluster:// URL")


class _Discovered(Topology):
    """Finds primaries by asking a seed node. A seed that fails goes last, so it costs only one try."""

    def __init__(self, name: str, seeds: list[Node], make_node: Callable[[Address], Node]) -> None:
        self.name, self._seeds, self._make_node = name, seeds, make_node
        self._nodes: dict[Address, Node] = {}

    def node(self, address: Address) -> Node:
        return self._nodes.get(address) or self._nodes.setdefault(address, self._make_node(address))

    async def _ask_seed(self, ask: Ask, *commands: Command) -> tuple[Node, list[Any]]:
        """Send commands to the first seed, and return it with its answers. The last must name a primary."""
        seed = self._seeds[0]
        try:
            answers = [await ask(seed, command) for command in commands]
            if not answers[-1]:
                raise TransientFault(f"knows no primary for the {self.name}")
        except BaseException:
            self._seeds = [*(node for node in self._seeds if node is not seed), seed]
            raise
        return seed, answers


class Sentinels(_Discovered):
    """Routes every key to the primary that the Sentinels name."""

    def __init__(self, service: str, sentinels: list[Node], make_node: Callable[[Address], Node]) -> None:
        super().__init__(f"Sentinel service {service!r}", sentinels, make_node)
        self._service, self._trusted_until = service, 0.0
        self._primary: Node | None = None

    def known(self, key: bytes) -> Node | None:
        return self._primary if time.monotonic() < self._trusted_until else None

    async def locate(self, key: bytes, ask: Ask) -> Node:
        self._trusted_until = time.monotonic() + PRIMARY_TRUSTED_SECONDS  # other callers need not ask too
        try:
            return (await self._look_up(ask))[0]
        except RedisError, OSError:
            if self._primary is None:
                raise
            return self._primary  # turns go on while Sentinels are away

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """Return the primary and the number of its healthy replicas, as Sentinels may promote any of them."""
        primary, (rows,) = await self._look_up(ask, ("SENTINEL", "REPLICAS", self._service))
        replicas = [dict(zip(row[::2], row[1::2], strict=True)) for row in rows]
        return primary, sum(
            b"s_down" not in replica[b"flags"]  # not "disconnected", which one is as it is promoted
            and replica[b"master-host"] != b"?"  # a deposed primary, not yet demoted
            and self.node((replica[b"ip"].decode(), int(replica[b"port"]))) is not primary
            for replica in replicas
        )

    async def _look_up(self, ask: Ask, *first: Command) -> tuple[Node, list[Any]]:
        question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        _, (*answers, (host, port)) = await self._ask_seed(ask, *first, question)
        primary = self._primary = self.node((host.decode(), int(port)))
        return primary, answers

    def invalidate(self) -> None:
        self._trusted_until = 0.0


Shard = list[Node]  # its primary, then its healthy replicas


class Cluster(_Discovered):
    """Routes each key to the primary of the shard that serves its slot."""

    def __init__(self, seeds: Sequence[Address], make_node: Callable[[Address], Node]) -> None:
        super().__init__("cluster at {}:{}".format(*seeds[0]), [], make_node)
        self._seeds = [self.node(address) for address in seeds]
        self._slots: list[Shard] | None = None

    def known(self, key: bytes) -> Node | None:
        shard = (slots := self._slots) and slots[key_slot(key)]
        return shard[0] if shard else None

    async def locate(self, key: bytes, ask: Ask) -> Node:
        return (await self._shard(key, ask))[0]

    async def primaries(self, ask: Ask) -> list[Node]:
        return list(dict.fromkeys(shard[0] for shard in await self._look_up(ask) if shard))

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """Return the primary and a count of at most one, as a cluster elects its most up-to-date replica."""
        primary, *replicas = await self._shard(key, ask)
        return primary, min(1, len(replicas))

    async def _shard(self, key: bytes, ask: Ask) -> Shard:
        if shard := (await self._look_up(ask))[key_slot(key)]:
            return shard
        raise TransientFault("knows no node that serves this run's slot")

    async def _look_up(self, ask: Ask) -> list[Shard]:
        seed, (ranges,) = await self._ask_seed(ask, ("CLUSTER", "SLOTS"))
        slots: list[Shard] = [[]] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, *members in ranges:
            # A node that does not know its own address gives none.
            hosts = [host.decode() if host else seed.settings["host"] for host, *_ in members]
            shard = [self.node((host, member[1])) for host, member in zip(hosts, members, strict=True)]
            slots[first : last + 1] = [shard] * (last + 1 - first)
            self._seeds = list(dict.fromkeys([*self._seeds, *shard]))
        self._slots = slots
        return slots

    def invalidate(self) -> None:
        self._slots = None
