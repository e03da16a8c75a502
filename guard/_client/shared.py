"""Define the calls on a shared counter, which are the methods of both `Budget` and `AsyncBudget`."""

import builtins
from collections.abc import AsyncGenerator, Sequence
from decimal import Decimal
from functools import partial

from pydantic import ValidationError

from guard._client.delivery.dispatcher import Dispatcher
from guard._client.fleet.finding import pages
from guard._models import periods
from guard._models.fields import faults
from guard._models.shared import BudgetStatus, SharedBudget
from guard._store import counters
from guard._store.state import Fields
from guard.limits import ID_BYTES, LABEL_BYTES, checked_text


class BaseBudget:
    __slots__ = ("_dispatcher", "name", "value")

    def __init__(self, dispatcher: Dispatcher, name: str, value: str | None) -> None:
        self._dispatcher, self.name = dispatcher, checked_text("name", name, ID_BYTES)
        self.value = None if value is None else checked_text("value", value, LABEL_BYTES, may_be_empty=True)

    def __repr__(self) -> str:
        return f"<budget {self.name!r}" + ("" if self.value is None else f" of {self.value!r}") + ">"

    async def _definition(self) -> tuple[SharedBudget, int]:
        budget, now_ms = await definition(self._dispatcher, self.name)
        if budget.per is None and self.value is not None:
            raise ValueError(f"the shared budget {self.name!r} is for all runs, so it takes no value")
        if budget.per is not None and self.value is None:
            raise ValueError(f"the shared budget {self.name!r} is per {budget.per!r}: say which {budget.per}")
        return budget, now_ms

    async def _read(self, starts_ms: Sequence[int]) -> tuple[list[Fields], int]:
        account = self._dispatcher.keys.account(self.name, self.value)
        return await _read(self._dispatcher, [f"{account}:{start}".encode() for start in starts_ms])


async def status(self: BaseBudget) -> BudgetStatus:
    """Read the counter of the present period."""
    budget, now_ms = await self._definition()
    found, _ = await self._read([periods.start_of(budget.period, budget.zone, now_ms)])
    return counters.status(found[0] if found else counters.blank(budget, self.value, now_ms), now_ms)


async def history(self: BaseBudget) -> list[BudgetStatus]:
    """Read the counters of past periods, oldest first. A period that saw no run has none."""
    budget, now_ms = await self._definition()
    starts = [periods.start_of(budget.period, budget.zone, now_ms)]
    while starts[-1] > max(0, now_ms - counters.keep_ms(budget)):
        starts.append(periods.start_of(budget.period, budget.zone, starts[-1] - 1))
    if not (past := starts[1:]):
        return []
    found, _ = await self._read(past[::-1])
    return [counters.status(counter, now_ms) for counter in found]


async def set(
    self: BaseBudget,
    *,
    max_cost: float | Decimal | None = None,
    max_tokens: int | None = None,
    max_runs: int | None = None,
) -> None:
    """Override these limits for every run, up or down, until the period ends or `unset`."""
    try:
        cost = float(max_cost) if isinstance(max_cost, Decimal) else max_cost
        limits = counters.limits(SharedBudget(max_cost=cost, max_tokens=max_tokens, max_runs=max_runs))
    except ValidationError as error:
        raise ValueError(faults(error)) from None
    if not limits:
        raise ValueError("set needs a limit, such as max_cost")
    await _override(self, limits=limits)


async def unset(self: BaseBudget) -> None:
    """End any override, so that each run is judged by the limits in its own policy."""
    await _override(self)


async def _override(handle: BaseBudget, **fields: object) -> None:
    await handle._dispatcher.as_one_call(partial(_write_override, handle, fields))


async def _write_override(handle: BaseBudget, fields: dict[str, object]) -> None:
    dispatcher = handle._dispatcher
    while True:
        budget, now_ms = await handle._definition()
        layout = counters.layout(dispatcher.keys, budget, handle.value, now_ms)
        keys = [layout["definition"].encode(), dispatcher.keys.absent]
        reply = await dispatcher.ask("override", keys, budget=layout, **fields)
        if reply["status"] == "ok":
            return


async def statuses(dispatcher: Dispatcher, name: str | None, *, past: bool) -> AsyncGenerator[BudgetStatus]:
    """Yield the counters of one budget or of all, in the present period or with `past` in any."""
    if name is not None:
        await definition(dispatcher, name)
    seen = builtins.set[bytes]()  # `set` is a call here
    # Most keys are history, which need not be read once their period is known to have ended.
    ended = builtins.set[tuple[bytes, ...]]()
    async for _, page in pages(dispatcher, dispatcher.keys.counters_pattern(name), "TYPE", "hash"):
        if keys := [key for key in page if key not in seen and _period_of(key) not in ended]:
            seen.update(keys)
            found, now_ms = await _read(dispatcher, keys)
            for counter in found:
                if "name" not in counter:
                    continue
                if past or int(counter.get("resets_at_ms", now_ms + 1)) > now_ms:
                    yield counters.status(counter, now_ms)
                else:
                    budget = dispatcher.keys.definition(counter["name"])
                    ended.add((budget.encode(), counter["starts_at_ms"].encode()))


def _period_of(key: bytes) -> tuple[bytes, ...]:
    """Return a counter's key without its label's value: its budget, and the start of its period."""
    return tuple(key.rsplit(b":", 2)[::2])


async def definition(dispatcher: Dispatcher, name: str) -> tuple[SharedBudget, int]:
    """Return the budget that has this name, and Redis's time."""
    found, now_ms = await _read(dispatcher, [dispatcher.keys.definition(name).encode()])
    if not found:
        raise ValueError(f"no run has used a shared budget named {name!r}")
    return counters.defined(name, found[0]["meaning"]), now_ms


async def _read(dispatcher: Dispatcher, keys: Sequence[bytes]) -> tuple[list[Fields], int]:
    reply = await dispatcher.ask("read_counters", keys)
    hashes = reply.get("hashes", {})
    return [hashes[position] for position in sorted(hashes, key=int)], reply["now_ms"]
