"""Let blocking code share logic that is written as coroutines."""

from collections.abc import Coroutine
from typing import Any


def complete[T](call: Coroutine[Any, Any, T]) -> T:
    """Finish, in a single step, a coroutine that never suspends."""
    try:
        call.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a blocking call was suspended")
