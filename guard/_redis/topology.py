"""Which server has a key: a single one, the primary that Sentinels name, or a shard of a cluster."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import ConnectionError

from guard._errors import GuardError
from guard._redis.wire import Command, Node

Address = tuple[str, int]
Ask = Callable[[Node, Command], Awaitable[Any]]


class Topology:
    """One server. Subclasses look their primaries up, and look again after `doubt`."""

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self._primary: Node | None = node

    def known(self, key: bytes) -> Node | None:
        return self._primary

    async def primaries(self, ask: Ask) -> list[Node]:
        """Look them up if they are not known."""
        assert self._primary
        return [self._primary]

    def doubt(self) -> None:
        """A server failed or turned us away."""

    def node(self, address: Address) -> Node:
        raise GuardError(f"Redis ({self.name}) is a node of a cluster: use a redis+cluster:// URL")


class _Discovered(Topology):
    """Asks its informants in turn, so that a dead one costs only one try."""

    def __init__(self, name: str, informants: list[Node], make_node: Callable[[Address], Node]) -> None:
        self.name, self._informants, self._make_node = name, informants, make_node
        self._nodes: dict[Address, Node] = {}

    def node(self, address: Address) -> Node:
        if address not in self._nodes:
            self._nodes[address] = self._make_node(address)
        return self._nodes[address]

    async def _inquire(self, ask: Ask, command: Command) -> tuple[Node, Any]:
        informant = self._informants[0]
        try:
            if answer := await ask(informant, command):
                return informant, answer
            raise ConnectionError(f"{informant.name} knows no primary")
        except BaseException:
            self._informants = [*(node for node in self._informants if node is not informant), informant]
            raise


class Sentinels(_Discovered):
    def __init__(self, service: str, sentinels: list[Node], make_node: Callable[[Address], Node]) -> None:
        super().__init__(f"Sentinel service {service!r}", sentinels, make_node)
        self._service, self._primary = service, None

    async def primaries(self, ask: Ask) -> list[Node]:
        primary = self._primary
        if primary is None:
            _, (host, port) = await self._inquire(ask, ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service))
            primary = self._primary = self.node((host.decode(), int(port)))
        return [primary]

    def doubt(self) -> None:
        self._primary = None


class Cluster(_Discovered):
    def __init__(self, seeds: Sequence[Address], make_node: Callable[[Address], Node]) -> None:
        super().__init__("cluster at {}:{}".format(*seeds[0]), [], make_node)
        self._informants = [self.node(seed) for seed in seeds]
        self._slots: list[Node | None] | None = None

    def known(self, key: bytes) -> Node | None:
        slots = self._slots
        return slots[key_slot(key)] if slots else None

    async def primaries(self, ask: Ask) -> list[Node]:
        slots = self._slots
        if slots is None:
            informant, ranges = await self._inquire(ask, ("CLUSTER", "SLOTS"))
            slots = [None] * REDIS_CLUSTER_HASH_SLOTS
            for first, last, *members in ranges:
                # A node that does not know its own address gives none.
                hosts = [host.decode() if host else informant.settings["host"] for host, *_ in members]
                nodes = [self.node((host, member[1])) for host, member in zip(hosts, members, strict=True)]
                slots[first : last + 1] = [nodes[0]] * (last + 1 - first)
                self._informants = list(dict.fromkeys([*self._informants, *nodes]))
            self._slots = slots
        return [node for node in dict.fromkeys(slots) if node]

    def doubt(self) -> None:
        self._slots = None
