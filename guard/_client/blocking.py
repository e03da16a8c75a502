"""Offer the core's coroutines as blocking calls, over connections that never suspend them."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Self

from guard._client import guard, run, shared, turn
from guard._completion import complete


def blocking[**P, T](call: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(call)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return complete(call(*args, **kwargs))

    return method


def drain[T](items: AsyncGenerator[T]) -> Iterator[T]:
    try:
        while True:
            yield complete(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        complete(items.aclose())


def _iterating[**P, T](call: Callable[P, AsyncGenerator[T]]) -> Callable[P, Iterator[T]]:
    @wraps(call)
    def method(*args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return drain(call(*args, **kwargs))

    return method


class Turn(turn.BaseTurn):
    """One attempt at one model call and its tools."""

    __slots__ = ()

    charge = blocking(turn.charge)
    end = blocking(turn.end)
    next = blocking(turn.next)
    pause = blocking(turn.pause)
    finish = blocking(turn.finish)
    renew = blocking(turn.renew)
    release = blocking(turn.release)


class Run(run.BaseRun[Turn]):
    """A handle on one run. It holds no state, so any number of workers can have one."""

    __slots__ = ()
    _turn_class = Turn

    begin = blocking(run.begin)
    charge = blocking(run.charge)
    hand_off = blocking(run.hand_off)
    steer = blocking(run.steer)
    pause = blocking(run.pause)
    resume = blocking(run.resume)
    extend = blocking(run.extend)
    stop = blocking(run.stop)
    fail = blocking(run.fail)
    snapshot = blocking(run.snapshot)
    events = blocking(run.events)


class Budget(shared.BaseBudget):
    """A handle on a shared budget's counter, for one value of its label."""

    __slots__ = ()

    status = blocking(shared.status)
    history = blocking(shared.history)
    set = blocking(shared.set)
    unset = blocking(shared.unset)


class Guard(guard.BaseGuard[Run, Turn, Budget]):
    """The runs in one Redis."""

    _is_async = False
    _run_class = Run
    _budget_class = Budget
    _turn_class = Turn

    start = blocking(guard.start)
    runs = _iterating(guard.runs)
    budgets = _iterating(guard.budgets)
    sweep = blocking(guard.sweep)
    close = blocking(guard.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
