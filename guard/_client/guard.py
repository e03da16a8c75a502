"""Define the calls on a guard, which are the methods of both `Guard` and `AsyncGuard`."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar, Literal, Self

from guard._client import shared, starting
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.hooks import Hooks, OnCharge, OnEvent
from guard._client.delivery.outages import BufferingDispatcher
from guard._client.fleet.listing import OnError, snapshots
from guard._client.fleet.sweeping import Sweep
from guard._client.run import BaseRun
from guard._client.turn import BaseTurn
from guard._models.policy import Policy
from guard._models.records import Snapshot
from guard._models.shared import BudgetStatus
from guard._redis import targets
from guard._redis.transport import DEFAULT_TIMEOUT, Transport
from guard._store.requests import new_id
from guard._store.tokens import read_token
from guard.limits import ID_BYTES, check_seconds, checked_count, checked_labels, checked_text

type OnUnavailable = Literal["raise", "allow"]

DEFAULT_PREFIX = "guard"
DEFAULT_UNGUARDED_TURNS = 10


class BaseGuard[RunT: BaseRun[Any], TurnT: BaseTurn, BudgetT: shared.BaseBudget]:
    _is_async: ClassVar[bool]
    _run_class: type[RunT]
    _turn_class: type[TurnT]
    _budget_class: type[BudgetT]

    def __init__(
        self,
        client: Any,
        prefix: str = DEFAULT_PREFIX,
        on_event: OnEvent | None = None,
        *,
        on_charge: OnCharge | None = None,
        worker: str | None = None,
        on_unavailable: OnUnavailable = "raise",
        max_unguarded_turns: int = DEFAULT_UNGUARDED_TURNS,
    ) -> None:
        """Use a redis-py client's servers, credentials and timeout, over connections of our own."""
        transport = client
        if not isinstance(client, Transport):  # which only `from_url` makes
            topology, timeout = targets.from_client(client, is_async=self._is_async)
            transport = Transport(topology, timeout or DEFAULT_TIMEOUT, is_async=self._is_async)
        checked_count("max_unguarded_turns", max_unguarded_turns, least=1)
        hooks = Hooks(on_event, on_charge, is_async=self._is_async)
        if on_unavailable == "raise":
            self._dispatcher = Dispatcher(transport, prefix, hooks, worker)
        elif on_unavailable == "allow":
            self._dispatcher = BufferingDispatcher(transport, prefix, hooks, worker, max_unguarded_turns)
        else:
            raise ValueError(f'on_unavailable must be "raise" or "allow", not {on_unavailable!r}')

    @classmethod
    def from_url(
        cls,
        url: str,
        prefix: str = DEFAULT_PREFIX,
        timeout: float = DEFAULT_TIMEOUT,
        on_event: OnEvent | None = None,
        *,
        on_charge: OnCharge | None = None,
        worker: str | None = None,
        on_unavailable: OnUnavailable = "raise",
        max_unguarded_turns: int = DEFAULT_UNGUARDED_TURNS,
    ) -> Self:
        """Make a guard, without I/O. It is safe to share between threads and across a fork.

        Redis has `timeout` seconds for a call, resends included. `on_event` is given each event that a
        call of this guard causes, and `on_charge` each charge. `worker` names the caller in events and
        verdicts, in place of `host:pid`.
        With `on_unavailable="allow"`, up to `max_unguarded_turns` turns of a run go ahead without Redis.
        """
        check_seconds("timeout", timeout)
        topology = targets.from_url(url, is_async=cls._is_async)
        # In memory nothing can be lost on the way, so a slow call is only slow.
        time_limit = None if topology.name == "memory://" else timeout
        transport = Transport(topology, time_limit, is_async=cls._is_async)
        return cls(
            transport,
            prefix,
            on_event,
            on_charge=on_charge,
            worker=worker,
            on_unavailable=on_unavailable,
            max_unguarded_turns=max_unguarded_turns,
        )

    def run(self, id: str, *, epoch: str | None = None) -> RunT:
        """Join a run, without I/O. Only `start` creates one.

        With its `Snapshot.epoch`, a later run of the same id is `RunNotFound` too.
        """
        return self._run_class(self._dispatcher, id, epoch)

    def turn(self, token: str) -> TurnT:
        """Go on with the attempt that a `Turn.token` names, without I/O. The charges of both add up."""
        return self._turn_class._copy(self._dispatcher, read_token(token))

    def budget(self, name: str, value: str | None = None) -> BudgetT:
        """Name a shared budget's counter for one value of its label, without I/O."""
        return self._budget_class(self._dispatcher, name, value)

    def __repr__(self) -> str:
        servers, prefix = self._dispatcher.transport.topology.name, self._dispatcher.keys.prefix
        return f"<{type(self).__name__} on {servers}, prefix {prefix!r}>"


async def start[RunT: BaseRun[Any]](
    self: BaseGuard[RunT, Any, Any],
    id: str,
    policy: Policy | None = None,
    labels: Mapping[str, str] | None = None,
    *,
    continues: str | None = None,
) -> RunT:
    """Create a run. If it exists, join it and change nothing: the first policy stands.

    A run that `continues` one that has ended takes its checkpoints, and its policy and labels unless given.
    """
    if not (policy is None or isinstance(policy, Policy)):
        raise TypeError(f"policy must be a Policy, not {type(policy).__name__}")
    run = self.run(id)
    if continues is not None and checked_text("continues", continues, ID_BYTES) == run.id:
        raise ValueError("a verdict is final, so the run that continues one needs a new id")
    epoch, checked = new_id(), None if labels is None else checked_labels(labels)

    async def create() -> RunT:
        await starting.create(run, epoch, policy, checked, continues)
        return run

    return await self._dispatcher.as_one_call(create)


async def sweep(self: BaseGuard[Any, Any, Any]) -> list[str]:
    """Give each run that is past its time its verdict, and return the ids of those runs."""
    return await Sweep(self._dispatcher).run()


def runs(
    self: BaseGuard[Any, Any, Any],
    labels: Mapping[str, str] | None = None,
    *,
    on_error: OnError | None = None,
) -> AsyncGenerator[Snapshot]:
    """Yield a snapshot of each run that has all these labels, in no order, without blocking Redis.

    With `on_error`, a run that can't be read is handed to it with its error, and the rest go on.
    """
    return snapshots(self._dispatcher, checked_labels(labels), on_error)


def budgets(self: BaseGuard[Any, Any, Any], name: str | None = None) -> AsyncGenerator[BudgetStatus]:
    """Yield the status of each counter of a shared budget, or of all, in its present period."""
    checked = None if name is None else checked_text("name", name, ID_BYTES)
    return shared.statuses(self._dispatcher, checked, past=False)


async def close(self: BaseGuard[Any, Any, Any]) -> None:
    """Close the guard's connections. A later call opens new ones."""
    await self._dispatcher.close()
