"""Sitting out an outage."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from guard.limits import LEASE_SECONDS

T = TypeVar("T")


def tries(seconds: float) -> Iterator[None]:
    """Yield at once, and then after growing pauses until `seconds` have passed."""
    deadline, pause = time.monotonic() + seconds, 0.02
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, 1)
        yield


def persist(call: Callable[[], T], despite: type[Exception], seconds: float) -> T:
    """Repeat `call` while it raises `despite`. After `seconds`, that error is raised."""
    for _ in tries(seconds):
        try:
            return call()
        except despite as error:
            latest = error
    raise latest


def check_seconds(name: str, value: float, *, may_be_zero: bool = False) -> None:
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not 0 <= value <= LEASE_SECONDS or not (value or may_be_zero):
        least = "at least" if may_be_zero else "more than"
        raise ValueError(f"{name} must be {least} 0 seconds and at most {LEASE_SECONDS:,}, not {value}")
