"""What one attempt of a turn has spent and said so far."""

from threading import Lock
from typing import Any

from guard._models.usage import Usage, nanodollars
from guard.limits import checked_count


class Attempt:
    """Every report carries running totals, so a later one makes up for one that was lost."""

    __slots__ = ("_closing", "_lock", "_totals", "handed_out", "id", "successor")

    def __init__(self, id: str) -> None:
        self.id = id
        self.handed_out = 0
        self.successor: Attempt | None = None
        """The attempt that `next` has begun. It has the same id, which need only be unique within a turn."""
        self._lock = Lock()  # a lease is renewed, and tools may charge, from other threads
        self._totals: dict[str, Any] = {"id": id, "serial": 0, "tokens": 0}
        self._closing = (0, 0, 0)  # the serial, tokens and cost of the report that ends the turn

    def report(
        self, usage: Usage | None = None, retries: int = 0, context_recoveries: int = 0
    ) -> dict[str, Any]:
        """Add to the totals."""
        counts = checked_count("retries", retries), checked_count("context_recoveries", context_recoveries)
        tokens, cost = amounts("usage", usage)
        with self._lock:
            totals = self._totals
            totals["serial"] += 1
            for name, count in zip(("provider_retries", "context_recoveries"), counts, strict=True):
                if count:
                    totals[name] = totals.get(name, 0) + count
            return self._added(usage, tokens, cost)

    def closing_report(self, usage: Usage | None) -> dict[str, Any]:
        """The report that ends the turn. Repeating it is a resend, so its usage is added once."""
        tokens, cost = amounts("usage", usage)
        with self._lock:
            serial, tokens_before, cost_before = self._closing
            if serial:
                tokens, cost = max(tokens, tokens_before), max(cost, cost_before)
            else:
                serial = self._totals["serial"] = self._totals["serial"] + 1
            self._closing = serial, tokens, cost
            report = self._added(usage, tokens - tokens_before, cost - cost_before)
        report["serial"] = serial
        return report

    def _added(self, usage: Usage | None, tokens: int, cost: int) -> dict[str, Any]:
        totals = self._totals
        totals["tokens"] += tokens
        if usage is not None and usage.cost is not None:
            totals["cost_nanodollars"] = totals.get("cost_nanodollars", 0) + cost
            totals["priced"] = totals.get("priced", 0) + tokens
        return totals.copy()


def amounts(name: str, usage: Usage | None) -> tuple[int, int]:
    """Tokens and nanodollars."""
    if isinstance(usage, Usage):
        return usage.tokens, nanodollars(usage.cost) if usage.cost else 0
    if usage is None:
        return 0, 0
    raise TypeError(f"{name} must be a Usage, not {type(usage).__name__}; Usage.of reads a model's reply")
