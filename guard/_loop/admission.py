"""Describes an admitted model call: as a process holds it, as a history saves it, and what it spends."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from guard._models.usage import Usage


class Bookmark(NamedTuple):
    """Names a reply's turn. It is saved with the reply, so that any process can go on with that turn."""

    run_id: str
    lane: str
    token: str | None = None
    """This is the turn's token. A history that release 0.1 saved has none."""


@dataclass(slots=True)
class Admission:
    """Stands for an admitted model call and its tools."""

    run_id: str
    lane: str
    turn: Any = None
    """This is a `Turn` or an `AsyncTurn`, or `None` if it comes from a bookmark without a token."""
    is_restored: bool = False
    """An earlier invocation made the call."""
    must_take_over: bool = False
    """Redis has yet to hear that another agent has taken over the lane."""

    def with_turn(self, turn: Any) -> Admission:
        """Return the admission of a later turn in this lane, which this invocation has begun."""
        return Admission(self.run_id, self.lane, turn, must_take_over=self.must_take_over)

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.run_id, self.lane, self.turn and self.turn.token)

    @property
    def reminder(self) -> str | None:
        reminder: str | None = self.turn.reminder
        return reminder


class Charge(NamedTuple):
    """Holds what one model call spent. Charges with the same `key` count once in a run."""

    usage: Usage
    key: str | None = None
    retries: int = 0
