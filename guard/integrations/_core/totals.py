"""Reads a framework's running total of usage, to which agents without a guard add too."""

from collections.abc import Callable
from decimal import Decimal
from operator import add, sub
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from guard import Usage


class TokenCounts(NamedTuple):
    """Counts tokens as the frameworks do: `prompt` includes the cache's reads and writes."""

    prompt: int
    output: int
    read: int
    written: int
    cost: Decimal | int = 0
    """The cost is 0 if it is unknown."""

    def usage(self) -> Usage | None:
        """Convert to a `Usage`, or to `None` if all counts are zero, as for a reply without usage."""
        plain = max(self.prompt - self.read - self.written, 0)
        return Usage(plain, self.output, self.read, self.written, self.cost or None) if any(self) else None


class UsageTracker:
    """Tracks how much of a framework's running total has been charged.

    Guarded agents that share a total share its tracker, so that no two of them charge the same tokens.
    """

    def __init__(self, total: Any, read: Callable[[Any], TokenCounts]) -> None:
        self._total, self._read = total, read
        self._counted = read(total)  # a reused total brings the usage of other runs
        self._readers = 0

    @classmethod
    def join(cls, total: Any, read: Callable[[Any], TokenCounts]) -> UsageTracker:
        """Return the tracker of this total, and count the caller as a reader until it calls `leave`."""
        with _lock:
            tracker = _trackers.get(id(total))
            if not (tracker and tracker._readers):
                tracker = _trackers[id(total)] = cls(total, read)
            tracker._readers += 1
            return tracker

    def leave(self) -> None:
        with _lock:
            self._readers -= 1

    def mark_charged(self, reply: TokenCounts) -> None:
        """Record a part of the total that is charged by the agent that spent it."""
        with _lock:
            self._counted = TokenCounts(*map(add, self._counted, reply, strict=True))

    def take_uncharged(self) -> Usage | None:
        """Return the usage that nobody has charged, and mark it as charged.

        Only the last reader gets it, as it may include a reply that another reader is about to charge.
        """
        with _lock:
            if self._readers > 1:
                return None
            before, now = self._counted, self._read(self._total)
            self._counted = TokenCounts._make(map(max, before, now, strict=True))
            growth = TokenCounts(*map(sub, self._counted, before, strict=True))
        return growth.usage()


_trackers: WeakValueDictionary[int, UsageTracker] = WeakValueDictionary()
_lock = Lock()
