"""Repeat a call, with growing pauses, until an outage is over."""

import time
from collections.abc import Callable, Iterator


def backoff(seconds: float) -> Iterator[None]:
    """Yield at once, and then after growing pauses until `seconds` have passed."""
    deadline, pause = time.monotonic() + seconds, 0.02
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, 1)
        yield


def retry_on[T](call: Callable[[], T], despite: type[Exception], seconds: float) -> T:
    """Repeat `call` while it raises `despite`. After `seconds`, that error is raised."""
    for _ in backoff(seconds):
        try:
            return call()
        except despite as error:
            latest = error
    raise latest
