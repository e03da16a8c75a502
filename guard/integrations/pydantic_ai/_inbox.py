"""Tells a person's message from a tool's or a capability's, though all of them wait in one queue."""

from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from pydantic_ai import AgentRun


class Inbox:
    """Holds the ids of the messages that the application has given to `AgentRun.enqueue`."""

    def __init__(self, run_id: str | None) -> None:
        self._ids: set[str] = set()
        _inboxes[run_id] = self

    def take_delivered(self, still_pending: list[Any] | None) -> bool:
        """Say whether any of them has left the queue since the last time."""
        delivered = self._ids - {message.enqueue_id for message in still_pending or ()}
        self._ids -= delivered
        return bool(delivered)


_inboxes: WeakValueDictionary[str | None, Inbox] = WeakValueDictionary()
_own_enqueue = AgentRun.enqueue


@wraps(_own_enqueue)
def _enqueue(run: AgentRun[Any, Any], *content: Any, **options: Any) -> str | None:
    message_id = _own_enqueue(run, *content, **options)
    if message_id and (inbox := _inboxes.get(run.run_id)):
        inbox._ids.add(message_id)
    return message_id


AgentRun.enqueue = _enqueue  # type: ignore[method-assign, assignment]
