"""The blocking face: the core's coroutines, completed over connections that never suspend them."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Self

from guard._client import guard, run, shared, turn
from guard._completion import complete


def _blocking[**P, T](call: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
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

    charge = _blocking(turn.charge)
    end = _blocking(turn.end)
    next = _blocking(turn.next)
    pause = _blocking(turn.pause)
    finish = _blocking(turn.finish)
    renew = _blocking(turn.renew)
    release = _blocking(turn.release)


class Run(run.BaseRun[Turn]):
    """A handle on one run. It holds no state, so any number of workers can have one."""

    __slots__ = ()
    _turn_class = Turn

    begin = _blocking(run.begin)
    charge = _blocking(run.charge)
    hand_off = _blocking(run.hand_off)
    steer = _blocking(run.steer)
    pause = _blocking(run.pause)
    resume = _blocking(run.resume)
    extend = _blocking(run.extend)
    stop = _blocking(run.stop)
    fail = _blocking(run.fail)
    snapshot = _blocking(run.snapshot)
    events = _blocking(run.events)


class Budget(shared.BaseBudget):
    """A handle on a shared budget's counter, for one value of its label."""

    __slots__ = ()

    status = _blocking(shared.status)
    history = _blocking(shared.history)
    set = _blocking(shared.set)
    unset = _blocking(shared.unset)


class Guard(guard.BaseGuard[Run, Turn, Budget]):
    """The runs in one Redis."""

    _is_async = False
    _run_class = Run
    _budget_class = Budget
    _turn_class = Turn

    start = _blocking(guard.start)
    runs = _iterating(guard.runs)
    budgets = _iterating(guard.budgets)
    sweep = _blocking(guard.sweep)
    close = _blocking(guard.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
