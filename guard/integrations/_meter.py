"""Reads a framework's running total of usage, to which agents without a guard add too."""

from collections.abc import Callable
from decimal import Decimal
from operator import add, sub
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from guard import Usage


class Counts(NamedTuple):
    """As all the frameworks count: `prompt` includes the tokens read from the cache and written to it."""

    prompt: int
    output: int
    read: int
    written: int
    cost: Decimal | int = 0
    """0 if it is unknown."""

    def usage(self) -> Usage | None:
        """`None` for all zeros, which stand for a reply without usage."""
        plain = max(self.prompt - self.read - self.written, 0)
        return Usage(plain, self.output, self.read, self.written, self.cost or None) if any(self) else None


class Meter:
    """One for each total, so that no two guarded agents that share a total charge the same tokens."""

    def __init__(self, total: Any, read: Callable[[Any], Counts]) -> None:
        self._total, self._read = total, read
        self._counted = read(total)  # a reused total brings the usage of other runs
        self._readers = 0
        self._expected: list[Counts] = []

    @classmethod
    def join(cls, total: Any, read: Callable[[Any], Counts]) -> "Meter":
        with _lock:
            meter = _meters.get(id(total))
            if not (meter and meter._readers):
                meter = _meters[id(total)] = cls(total, read)
            meter._readers += 1
            return meter

    def leave(self) -> None:
        with _lock:
            self._readers -= 1

    def count(self, reply: Counts) -> None:
        """This part of the total is charged by the agent that spent it."""
        with _lock:
            self._counted = Counts(*map(add, self._counted, reply))

    def expect(self, other: "Meter") -> None:
        """A guarded sub-agent has charged a total of its own, which its caller may yet add to this one."""
        if other is not self:
            with _lock:
                self._expected.append(other._counted)

    def take_growth(self) -> Usage | None:
        """The rest. It waits for the last reader, as it may hold a reply that another is about to count."""
        with _lock:
            if self._readers > 1:
                return None
            before, now = self._counted, self._read(self._total)
            self._counted = Counts._make(map(max, before, now))
            growth = Counts(*map(sub, self._counted, before))
            expected, self._expected = self._expected, []
        all_together = tuple(map(sum, zip(*expected, strict=True)))
        return None if growth in (all_together, *expected) else growth.usage()


_meters: WeakValueDictionary[int, Meter] = WeakValueDictionary()
_lock = Lock()
