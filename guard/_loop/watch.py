"""Tells a `guarded` block whether a guard has heard of anything within it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Watch:
    has_seen_guard: bool = False


_watches: ContextVar[tuple[Watch, ...]] = ContextVar("turnguard_watches", default=())


@contextmanager
def watching() -> Iterator[Watch]:
    """Yield a watch that `note_guard_at_work` marks, from anywhere within the block."""
    with _watches.set((*_watches.get(), watch := Watch())):
        yield watch


def note_guard_at_work() -> None:
    for watch in _watches.get():
        watch.has_seen_guard = True
