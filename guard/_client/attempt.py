"""Track one attempt of a turn in the process that holds it."""

import os

from guard._client.spending import Tally
from guard._store.requests import new_id

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class Attempt:
    """An attempt's id, and its spending in this process.

    A copy goes on with an attempt that another process began. It has its own totals, so that the two add up.
    """

    __slots__ = ("_is_copy", "_tallies", "handed_out", "id", "successor")

    def __init__(self, id: str, *, is_copy: bool = False) -> None:
        self.id, self._is_copy = id, is_copy
        self._tallies = {_forks: self._new_tally()}
        self.handed_out = 0
        self.successor: Attempt | None = None

    @property
    def tally(self) -> Tally:
        if _forks not in self._tallies:  # a fork has inherited the attempt
            self._is_copy, self.successor = True, None
            self._tallies.setdefault(_forks, self._new_tally())
        return self._tallies[_forks]

    def follow(self) -> Attempt:
        """Return the attempt that `next` has begun. It keeps the id, which is unique only in a turn."""
        self.successor = self.successor or Attempt(self.id, is_copy=self._is_copy)
        self.successor.handed_out += 1
        return self.successor

    def _new_tally(self) -> Tally:
        return Tally({"id": self.id, "copy": new_id()} if self._is_copy else {"id": self.id})
