"""Find the server that has a key: a single server, a Sentinel primary or a cluster shard."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import RedisError

from guard._errors import GuardError
from guard._redis.connections import Command, Connections, Node
from guard._redis.faults import TransientFault

type Address = tuple[str, int]
type Remap = Callable[[Address], Address]
type Ask = Callable[[Node, Command], Awaitable[Any]]

# A deposed primary goes on accepting writes, which are all lost, until the Sentinels demote it.
PRIMARY_TRUSTED_SECONDS = 0.5


class Topology:
    """Route every key to one server. Subclasses look their primaries up, and again after `invalidate`."""

    has_slots = False
    """Whether a script's keys must share a slot. It is false for a cluster behind a plain URL."""

    def __init__(self, node: Node) -> None:
        self.name, self._only = node.name, node

    def adapted(self, connections: Connections) -> Connections:
        """Return the connections through which these servers are best reached."""
        return connections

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
    """Find primaries by asking a seed node. A seed that fails goes last, so it costs only one try."""

    def __init__(
        self, name: str, seeds: list[Node], make_node: Callable[[Address], Node], remap: Remap | None
    ) -> None:
        """Use `remap` to turn an address that a server announces into one that can be reached from here."""
        self.name, self._seeds, self._make_node, self._remap = name, seeds, make_node, remap
        self._nodes: dict[Address, Node] = {}

    def node(self, address: Address) -> Node:
        return self._node_at(self._remap(address) if self._remap else address)

    def _node_at(self, address: Address) -> Node:
        return self._nodes.get(address) or self._nodes.setdefault(address, self._make_node(address))

    @contextmanager
    def _seed(self) -> Iterator[Node]:
        """Give the first seed, and put it last if the block raises."""
        seed = self._seeds[0]
        try:
            yield seed
        except BaseException:
            self._seeds = [*(node for node in self._seeds if node is not seed), seed]
            raise

    def _knows_no_primary(self) -> TransientFault:
        return TransientFault(f"knows no primary for the {self.name}")


class Sentinels(_Discovered):
    """Route every key to the primary that the Sentinels name."""

    def __init__(
        self,
        service: str,
        sentinels: list[Node],
        make_node: Callable[[Address], Node],
        remap: Remap | None = None,
        min_peers: int = 0,
    ) -> None:
        """Believe only a Sentinel that knows at least `min_peers` others."""
        super().__init__(f"Sentinel service {service!r}", sentinels, make_node, remap)
        self._service, self._min_peers, self._trusted_until = service, min_peers, 0.0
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
        primary, announced, (rows,) = await self._look_up(ask, ("SENTINEL", "REPLICAS", self._service))
        return primary, sum(
            b"s_down" not in replica[b"flags"]  # not "disconnected", which one is as it is promoted
            and replica[b"master-host"] != b"?"  # a deposed primary, not yet demoted
            and [replica[b"ip"], replica[b"port"]] != announced
            for replica in map(_fields, rows)
        )

    async def _look_up(self, ask: Ask, *first: Command) -> tuple[Node, list[bytes], list[Any]]:
        """Return the primary, its address as a Sentinel gives it, and that Sentinel's answers to `first`."""
        with self._seed() as sentinel:
            answers = [await ask(sentinel, command) for command in first]
            announced = await ask(sentinel, ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service))
            if not announced:
                raise self._knows_no_primary()
            if self._min_peers:
                await self._check_peers(sentinel, ask)
        primary = self._primary = self.node((announced[0].decode(), int(announced[1])))
        return primary, announced, answers

    async def _check_peers(self, sentinel: Node, ask: Ask) -> None:
        services = map(_fields, await ask(sentinel, ("SENTINEL", "MASTERS")))
        peers = {service[b"name"].decode(): int(service[b"num-other-sentinels"]) for service in services}
        if peers.get(self._service, 0) < self._min_peers:
            raise TransientFault(f"knows fewer other Sentinels than min_other_sentinels={self._min_peers}")

    def invalidate(self) -> None:
        self._trusted_until = 0.0


def _fields(row: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(row[::2], row[1::2], strict=True))


type Shard = list[Node]  # its primary, then its healthy replicas


class Cluster(_Discovered):
    """Route each key to the primary of the shard that serves its slot."""

    has_slots = True

    def __init__(
        self, seeds: Sequence[Address], make_node: Callable[[Address], Node], remap: Remap | None = None
    ) -> None:
        super().__init__("cluster at {}:{}".format(*seeds[0]), [], make_node, remap)
        self._seeds = [self._node_at(address) for address in seeds]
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
        with self._seed() as seed:
            if not (ranges := await ask(seed, ("CLUSTER", "SLOTS"))):
                raise self._knows_no_primary()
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
