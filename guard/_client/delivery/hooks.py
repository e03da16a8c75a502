"""Tell a guard's `on_event` and `on_charge` what its calls have done."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import from_json

from guard._client.spending import Expense
from guard._models.records import Charge, Event
from guard._models.usage import NANODOLLARS
from guard._store.requests import Reply, Request

type OnEvent = Callable[[Event], object] | Sequence[Callable[[Event], object]]
type OnCharge = Callable[[Charge], object] | Sequence[Callable[[Charge], object]]

log = logging.getLogger("guard")


class Hooks:
    """A guard's hooks. An event hook that has an `on_charge` method, as the metrics do, hears charges too."""

    def __init__(self, on_event: OnEvent | None, on_charge: OnCharge | None, *, is_async: bool) -> None:
        self._is_async = is_async
        self.on_event = self._checked("on_event", on_event)
        listeners = self._checked("on_charge", on_charge)
        listeners += [hook for hook in self.on_event if hasattr(type(hook), "on_charge")]
        methods = [hook.on_charge if hasattr(type(hook), "on_charge") else hook for hook in listeners]
        self.on_charge = [hook for index, hook in enumerate(methods) if hook not in methods[:index]]

    async def announce_event(self, event: Event) -> None:
        await self._call_each("on_event", self.on_event, event)

    async def announce_charges(self, request: Request[Any], reply: Reply, expenses: list[Expense]) -> None:
        for expense in expenses:
            usage, amounts = expense.usage, expense.amounts
            if usage and not (expense.keyed and expense.keyed["id"] in reply.get("duplicates", ())):
                cost = None if "unpriced" in amounts else amounts.get("cost_nanodollars", 0) / NANODOLLARS
                labels, tokens = from_json(reply["labels"]), amounts.get("tokens", 0)
                charge = Charge(request.run_id, request.lane, labels, usage.model, tokens, cost, usage)
                await self._call_each("on_charge", self.on_charge, charge)

    def _checked(self, name: str, given: Any) -> list[Any]:
        hooks = list(given) if isinstance(given, Sequence) else [given] if given else []
        for hook in hooks:
            if not callable(hook):
                raise TypeError(f"{name} must be callable, not {type(hook).__name__}")
            if inspect.iscoroutinefunction(hook) and not self._is_async:
                raise TypeError(f"{name} is a coroutine function, which needs an AsyncGuard")
        return hooks

    async def _call_each(self, name: str, hooks: list[Any], news: Event | Charge) -> None:
        for hook in hooks:
            try:
                pending = hook(news)
                if self._is_async and inspect.isawaitable(pending):
                    await pending
            except Exception:
                log.exception("%s failed for run %r", name, news.run_id)
