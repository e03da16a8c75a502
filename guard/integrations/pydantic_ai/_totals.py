"""Hears each addition to an invocation's `ctx.usage`, such as a reply of a sub-agent without a guard.

Pydantic AI has no hook for that, and its total does not show which parts had no price, so this wraps
`RunUsage.incr`. The figures stay as they are.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import wraps
from threading import Lock
from typing import Any

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage, RunUsage

from guard import Usage

type Figures = RequestUsage | RunUsage


class _Charged(dict[str, int]):
    """Marks the `details` of figures that a guard has charged, and of their copies and sums."""

    def copy(self) -> _Charged:
        return _Charged(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a pickled history must open without this package


def mark_charged(figures: Figures) -> None:
    figures.details = _Charged(figures.details)


def is_charged(figures: Figures) -> bool:
    return isinstance(figures.details, _Charged)


class Additions:
    """Collects what is added to one invocation's total, unless a guard has charged it."""

    def __init__(self) -> None:
        self._heard: list[Figures] = []

    @contextmanager
    def listening(self, total: RunUsage) -> Generator[None]:
        if not total.has_values():  # so that a caller may add it to its own total
            mark_charged(total)
        with _lock:
            _listeners[id(total)] = (*_listeners.get(id(total), ()), self)
        try:
            with _innermost.set(self):
                yield
        finally:
            with _lock:
                if others := tuple(each for each in _listeners.pop(id(total)) if each is not self):
                    _listeners[id(total)] = others

    def hear(self, figures: Figures) -> None:
        with _lock:
            self._heard.append(figures if isinstance(figures, RequestUsage) else copy(figures))

    def take(self) -> list[Usage]:
        with _lock:
            heard, self._heard = self._heard, []
        return [usage for each in heard if not is_charged(each) and (usage := _usage(each))]


def _usage(figures: Any) -> Usage | None:
    """Read figures that name no model. Pydantic AI has priced them by their own, if it could."""
    if not figures.total_tokens:
        return Usage(cost=figures.cost) if figures.cost else None
    response = ModelResponse([], usage=figures)
    usage = Usage.of(response, cost=figures.cost)
    # Its total and its price leave out an advisor.
    return usage if usage.tokens <= figures.total_tokens else Usage.of(response)


_listeners: dict[int, tuple[Additions, ...]] = {}
"""These are the invocations that share each total, outermost first."""
_innermost: ContextVar[Additions | None] = ContextVar("turnguard_additions", default=None)
_lock = Lock()
_incr = RunUsage.incr


@wraps(_incr)
def _heard_incr(self: RunUsage, incr_usage: Figures) -> None:
    _incr(self, incr_usage)
    if is_charged(incr_usage):
        return
    with _lock:
        listeners = _listeners.get(id(self), ())
    if listeners:
        innermost = _innermost.get()
        (innermost if innermost in listeners else listeners[0]).hear(incr_usage)
    elif is_charged(self):
        self.details = dict(self.details)


RunUsage.incr = _heard_incr  # type: ignore[method-assign]
