"""Add up what an attempt has spent, in the form that the scripts take."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

from xxhash import xxh3_64_hexdigest

from guard._models.usage import Usage
from guard._store.requests import new_id, this_process
from guard.limits import ID_BYTES, KEY_BYTES, checked_count, checked_text

type Amounts = dict[str, int]
"""What is added to each counter of a run, and how many of the tokens are `unpriced`."""


def amounts(name: str, usage: Usage | None, retries: int = 0, context_recoveries: int = 0) -> Amounts:
    """Price the usage, and leave out what is zero."""
    found = {}
    if isinstance(usage, Usage):
        tokens, cost = usage.tokens, usage.nanodollars()
        if tokens:
            found["tokens"] = tokens
        if cost:
            found["cost_nanodollars"] = cost
        if tokens and cost is None:
            found["unpriced"] = tokens
        if usage.cache_read_tokens:
            found["cache_read_tokens"] = usage.cache_read_tokens
        if tokens and usage.estimated:
            found["estimated_tokens"] = tokens
    elif usage is not None:
        raise TypeError(f"{name} must be a Usage, not {type(usage).__name__}; Usage.of reads a model's reply")
    if retries:
        found["provider_retries"] = retries
    if context_recoveries:
        found["context_recoveries"] = context_recoveries
    return found


@dataclass(slots=True, eq=False)
class Expense:
    """One charge. With a key, it is sent as itself; without, as part of a running total."""

    usage: Usage | None
    amounts: Amounts
    keyed: dict[str, Any] | None = None

    @property
    def model(self) -> str | None:
        """The model's name in a counter. A bad name is mended, as refusing it would lose the charge."""
        name = self.usage and self.usage.model
        return name[:ID_BYTES].encode(errors="replace").decode() if name else None

    @property
    def share(self) -> dict[str, Any]:
        """The amounts, with the model under which shared budgets count them."""
        return {**self.amounts, "model": self.model} if self.model else self.amounts

    @classmethod
    def of(
        cls, usage: Usage | None, key: str | None = None, retries: int = 0, context_recoveries: int = 0
    ) -> Expense:
        counts = checked_count("retries", retries), checked_count("context_recoveries", context_recoveries)
        expense = cls(usage, amounts("usage", usage, *counts))
        if key is not None:
            digest = xxh3_64_hexdigest(checked_text("key", key, KEY_BYTES).encode())
            # The id tells a resend of this very charge from another one with its key.
            expense.keyed = {"key": digest, "id": new_id(), **expense.share}
        return expense


class Tally:
    """The spending of one attempt in one process.

    Every report carries the running totals, and the keyed charges that Redis has not acknowledged, so a later
    report makes up for one that was lost.
    """

    __slots__ = ("_closing", "_closing_serial", "_lock", "_process", "_totals", "_unacknowledged")

    def __init__(self, identity: dict[str, Any]) -> None:
        self._lock = Lock()  # a lease is renewed, and tools may charge, from other threads
        self._process = this_process()
        self._totals = {**identity, "serial": 0}
        self._unacknowledged: list[Expense] = []
        self._closing: Expense | None = None
        self._closing_serial = 0

    def add(self, expense: Expense) -> None:
        with self._lock:
            self._add(expense)

    def add_closing(self, usage: Usage | None) -> None:
        """Add the usage of a call that ends the turn. A repeated call adds only what it has in excess."""
        expense = Expense(usage, amounts("usage", usage))
        with self._lock:
            earlier, added = self._closing, expense
            # Another usage after a call that was never sent is that of another model call.
            if earlier and (self._closing_serial or usage in (None, earlier.usage)):
                before, now = earlier.amounts, expense.amounts
                higher = {name: amount for name, amount in now.items() if amount > before.get(name, 0)}
                added = Expense(usage, {name: now[name] - before.get(name, 0) for name in higher})
                expense = Expense(usage or earlier.usage, before | higher)
            self._closing = expense
            self._add(added)

    def report(self, *, is_closing: bool = False) -> tuple[dict[str, Any], list[Expense]]:
        """Return the fields of the next request, and the expenses that its reply will acknowledge."""
        with self._lock:
            self._totals["serial"] += 1
            fields, carried = self._totals.copy(), self._unacknowledged.copy()
            if is_closing:  # repeating it is a resend
                fields["serial"] = self._closing_serial = self._closing_serial or fields["serial"]
        if len(carried) == 1 and not carried[0].keyed:  # nearly always
            if model := carried[0].model:
                fields["model"] = model
        elif carried:
            fields["keyed"] = [expense.keyed for expense in carried if expense.keyed]
            fields["models"] = [expense.share for expense in carried if not expense.keyed]
        return fields, carried

    def acknowledge(self, carried: list[Expense]) -> list[Expense]:
        """Forget these expenses, and return those that no other reply has acknowledged first."""
        if self._process != this_process():  # a fork has resent a call that its parent will announce
            return []
        with self._lock:
            waiting = self._unacknowledged
            if waiting == carried:
                self._unacknowledged = []
                return waiting
            answered = set(carried)
            self._unacknowledged = [expense for expense in waiting if expense not in answered]
            return [expense for expense in waiting if expense in answered]

    def _add(self, expense: Expense) -> None:
        if expense.amounts:
            self._unacknowledged.append(expense)
        if not expense.keyed:
            for name, amount in expense.amounts.items():
                self._totals[name] = self._totals.get(name, 0) + amount
