"""Time calls by the timestamps of a log."""

from collections.abc import Hashable
from datetime import datetime

from guard.limits import LEASE_SECONDS
from guard.providers.message import Message


class Stopwatch:
    """Give a result the time since its agent's previous message.

    That never includes the model's own time, and calls that ran one after another don't add up.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, float | None] = {}

    def timed(self, message: Message, timestamp: object, agent: Hashable = None) -> Message:
        before = self._last.get(agent)
        now = self._last[agent] = _seconds(timestamp)
        if message.role != "tool" or now is None or before is None or not 0 <= now - before <= LEASE_SECONDS:
            return message
        return message._replace(results=[result._replace(seconds=now - before) for result in message.results])


def _seconds(timestamp: object) -> float | None:
    try:
        return datetime.fromisoformat(str(timestamp)).timestamp()
    except ValueError, OverflowError:
        return None
