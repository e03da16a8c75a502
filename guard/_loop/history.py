"""Describes the end of a message history in terms that no framework owns."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from guard._models.results import ToolResult


class HistoryTail(NamedTuple):
    """Describes what has happened since the model's last response."""

    results: Sequence[ToolResult] = ()
    """These are the outcomes of its tool calls."""
    is_steered: bool = False
    """This is true if a person has written since. What a tool, a hook or the guard adds doesn't count."""
    mark: str | None = None
    """This names that response. It is needed only where a history may be resumed without a token."""


def make_mark(position: int, call_ids: Sequence[str]) -> str:
    """Return a name for a response, made of its position and its calls, as either alone can recur."""
    return f"{position}:{blake2b(repr(list(call_ids)).encode(), digest_size=6).hexdigest()}"
