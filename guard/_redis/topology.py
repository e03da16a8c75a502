"""Which server has a key: a single one, the primary that Sentinels name, or a shard of a cluster."""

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
    """One server. Subclasses look their primaries up, and look again after `invalidate`."""

    def __init__(self, node: Node) -> None:
        self.name, self._only = node.name, node

    def known(self, key: bytes) -> Node | None:
        return self._only

    async def locate(self, key: bytes, ask: Ask) -> Node:
        """Look up the primary of a key that is not `known`."""
        return self._only

    async def primaries(self, ask: Ask) -> list[Node]:
        """All of them, as they are now."""
        return [await self.locate(b"", ask)]

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """The key's primary, and how many replicas must have a write for it to outlive a failover.

        The primary can't tell: a replica that is being promoted has left it already.
        """
        return self._only, 0

    def invalidate(self) -> None:
        """A server failed or turned us away."""

    def node(self, address: Address) -> Node:
        raise GuardError(f"Redis ({self.name}) is a node of a cluster: use a redis+cluster:// URL")


class _Discovered(Topology):
    """Asks its informants in turn, so that a dead one costs only one try."""

    def __init__(self, name: str, informants: list[Node], make_node: Callable[[Address], Node]) -> None:
        self.name, self._informants, self._make_node = name, informants, make_node
        self._nodes: dict[Address, Node] = {}

    def node(self, address: Address) -> Node:
        return self._nodes.get(address) or self._nodes.setdefault(address, self._make_node(address))

    async def _inquire(self, ask: Ask, *commands: Command) -> tuple[Node, list[Any]]:
        """One informant's answers, of which the last must name a primary."""
        informant = self._informants[0]
        try:
            answers = [await ask(informant, command) for command in commands]
            if not answers[-1]:
                raise TransientFault(f"knows no primary for the {self.name}")
        except BaseException:
            self._informants = [*(node for node in self._informants if node is not informant), informant]
            raise
        return informant, answers


class Sentinels(_Discovered):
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
        except (RedisError, OSError):
            if self._primary is None:
                raise
            return self._primary  # turns go on while Sentinels are away

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """Sentinels may promote any healthy replica while the others still follow the old primary."""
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
        _, (*answers, (host, port)) = await self._inquire(ask, *first, question)
        primary = self._primary = self.node((host.decode(), int(port)))
        return primary, answers

    def invalidate(self) -> None:
        self._trusted_until = 0.0


Shard = list[Node]  # its primary, then its healthy replicas


class Cluster(_Discovered):
    def __init__(self, seeds: Sequence[Address], make_node: Callable[[Address], Node]) -> None:
        super().__init__("cluster at {}:{}".format(*seeds[0]), [], make_node)
        self._informants = [self.node(seed) for seed in seeds]
        self._slots: list[Shard] | None = None

    def known(self, key: bytes) -> Node | None:
        shard = (slots := self._slots) and slots[key_slot(key)]
        return shard[0] if shard else None

    async def locate(self, key: bytes, ask: Ask) -> Node:
        return (await self._shard(key, ask))[0]

    async def primaries(self, ask: Ask) -> list[Node]:
        return list(dict.fromkeys(shard[0] for shard in await self._look_up(ask) if shard))

    async def replicas(self, key: bytes, ask: Ask) -> tuple[Node, int]:
        """One is enough, as a cluster elects the replica that has the most."""
        primary, *replicas = await self._shard(key, ask)
        return primary, min(1, len(replicas))

    async def _shard(self, key: bytes, ask: Ask) -> Shard:
        if shard := (await self._look_up(ask))[key_slot(key)]:
            return shard
        raise TransientFault("knows no node that serves this run's slot")

    async def _look_up(self, ask: Ask) -> list[Shard]:
        informant, (ranges,) = await self._inquire(ask, ("CLUSTER", "SLOTS"))
        slots: list[Shard] = [[]] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, *members in ranges:
            # A node that does not know its own address gives none.
            hosts = [host.decode() if host else informant.settings["host"] for host, *_ in members]
            shard = [self.node((host, member[1])) for host, member in zip(hosts, members, strict=True)]
            slots[first : last + 1] = [shard] * (last + 1 - first)
            self._informants = list(dict.fromkeys([*self._informants, *shard]))
        self._slots = slots
        return slots

    def invalidate(self) -> None:
        self._slots = None
