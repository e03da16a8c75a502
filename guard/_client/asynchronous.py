"""Offer the core's coroutines as they are, for asyncio."""

from typing import Self

from guard._client import guard, run, shared, turn


class AsyncTurn(turn.BaseTurn):
    """One attempt at one model call and its tools."""

    __slots__ = ()

    charge = turn.charge
    end = turn.end
    next = turn.next
    pause = turn.pause
    finish = turn.finish
    renew = turn.renew
    release = turn.release


class AsyncRun(run.BaseRun[AsyncTurn]):
    """A handle on one run. It holds no state, so any number of workers can have one."""

    __slots__ = ()
    _turn_class = AsyncTurn

    begin = run.begin
    charge = run.charge
    hand_off = run.hand_off
    steer = run.steer
    pause = run.pause
    resume = run.resume
    extend = run.extend
    stop = run.stop
    fail = run.fail
    snapshot = run.snapshot
    events = run.events


class AsyncBudget(shared.BaseBudget):
    """A handle on a shared budget's counter, for one value of its label."""

    __slots__ = ()

    status = shared.status
    history = shared.history
    set = shared.set
    unset = shared.unset


class AsyncGuard(guard.BaseGuard[AsyncRun, AsyncTurn, AsyncBudget]):
    """The runs in one Redis, for asyncio."""

    _is_async = True
    _run_class = AsyncRun
    _budget_class = AsyncBudget
    _turn_class = AsyncTurn

    start = guard.start
    runs = guard.runs
    budgets = guard.budgets
    sweep = guard.sweep
    aclose = guard.close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
