"""What one attempt of a turn has spent and said so far."""

from threading import Lock
from typing import Any

from xxhash import xxh32_hexdigest

from guard._limits import checked_count
from guard._usage import Usage, nanodollars


class Attempt:
    """Every report carries running totals, so a later one makes up for one that was lost."""

    __slots__ = (
        "_closing",
        "_closing_serial",
        "_lock",
        "_serial",
        "_successor",
        "_totals",
        "handed_out",
        "id",
    )

    def __init__(self, id: str) -> None:
        self.id = id
        self._successor: Attempt | None = None
        self.handed_out = 0
        self._lock = Lock()  # a lease is renewed, and tools may charge, from other threads
        self._totals: dict[str, int] = {}
        self._serial = self._closing_serial = 0
        self._closing = (0, 0)

    def report(
        self, usage: Usage | None = None, retries: int = 0, context_recoveries: int = 0
    ) -> dict[str, Any]:
        """Add to the totals."""
        checked_count("retries", retries)
        checked_count("context_recoveries", context_recoveries)
        tokens, cost = amounts("usage", usage)
        with self._lock:
            self._add(usage, tokens=tokens, cost=cost, retries=retries, recoveries=context_recoveries)
            self._serial += 1
            return {"id": self.id, "serial": self._serial, **self._totals}

    def closing_report(self, usage: Usage | None) -> dict[str, Any]:
        """The report that ends the turn. Repeating it is a resend, so its usage is added once."""
        tokens, cost = amounts("usage", usage)
        with self._lock:
            if not self._closing_serial:
                self._closing_serial = self._serial = self._serial + 1
            tokens_before, cost_before = self._closing
            self._closing = max(tokens, tokens_before), max(cost, cost_before)
            self._add(usage, tokens=tokens - tokens_before, cost=cost - cost_before)
            return {"id": self.id, "serial": self._closing_serial, **self._totals}

    def successor(self) -> "Attempt":
        """The attempt that `next` begins: the same one if `next` is repeated."""
        # Its id is stored for every turn and need only differ from its turn's other attempts, so it is short.
        self._successor = self._successor or Attempt(xxh32_hexdigest(self.id.encode()))
        return self._successor

    def _add(self, usage: Usage | None, **more: int) -> None:
        for name, amount in more.items():
            if amount > 0:
                self._totals[name] = self._totals.get(name, 0) + amount
        if usage and usage.cost is None and more["tokens"] > 0:
            self._totals["unpriced"] = 1


def amounts(name: str, usage: Usage | None) -> tuple[int, int]:
    """Tokens and nanodollars."""
    if usage is None:
        return 0, 0
    if not isinstance(usage, Usage):
        raise TypeError(f"{name} must be a Usage, not {type(usage).__name__}; Usage.of reads a model's reply")
    return usage.tokens, nanodollars(usage.cost) if usage.cost else 0
