"""The blocking face: the core's coroutines, completed on a wire that never suspends them."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from guard import _guard, _run, _turn
from guard._completion import complete

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(call: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(call)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return complete(call(*args, **kwargs))

    return method


def drain(items: AsyncGenerator[T]) -> Iterator[T]:
    try:
        while True:
            yield complete(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        complete(items.aclose())


def _iterating(call: Callable[P, AsyncGenerator[T]]) -> Callable[P, Iterator[T]]:
    @wraps(call)
    def method(*args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return drain(call(*args, **kwargs))

    return method


class Turn(_turn.BaseTurn):
    """One attempt at one model call and its tools."""

    __slots__ = ()

    charge = _blocking(_turn.charge)
    end = _blocking(_turn.end)
    next = _blocking(_turn.next)
    finish = _blocking(_turn.finish)
    renew = _blocking(_turn.renew)
    release = _blocking(_turn.release)


class Run(_run.BaseRun[Turn]):
    """A handle on one run. It holds no state, so any number of workers can have one."""

    __slots__ = ()
    _turn_class = Turn

    begin = _blocking(_run.begin)
    charge = _blocking(_run.charge)
    hand_off = _blocking(_run.hand_off)
    steer = _blocking(_run.steer)
    pause = _blocking(_run.pause)
    resume = _blocking(_run.resume)
    extend = _blocking(_run.extend)
    stop = _blocking(_run.stop)
    fail = _blocking(_run.fail)
    snapshot = _blocking(_run.snapshot)
    events = _blocking(_run.events)


class Guard(_guard.BaseGuard[Run]):
    """The runs in one Redis."""

    _is_async = False
    _run_class = Run

    start = _blocking(_guard.start)
    runs = _iterating(_guard.runs)
    close = _blocking(_guard.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
