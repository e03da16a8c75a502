"""The asyncio face: the core's coroutines as they are."""

from typing import Self

from guard import _guard, _run, _turn


class AsyncTurn(_turn.BaseTurn):
    """One attempt at one model call and its tools."""

    __slots__ = ()

    charge = _turn.charge
    end = _turn.end
    next = _turn.next
    finish = _turn.finish
    renew = _turn.renew
    release = _turn.release


class AsyncRun(_run.BaseRun[AsyncTurn]):
    """A handle on one run. It holds no state, so any number of workers can have one."""

    __slots__ = ()
    _turn_class = AsyncTurn

    begin = _run.begin
    charge = _run.charge
    hand_off = _run.hand_off
    steer = _run.steer
    pause = _run.pause
    resume = _run.resume
    extend = _run.extend
    stop = _run.stop
    fail = _run.fail
    snapshot = _run.snapshot
    events = _run.events


class AsyncGuard(_guard.BaseGuard[AsyncRun]):
    """The runs in one Redis, for asyncio."""

    _is_async = True
    _run_class = AsyncRun

    start = _guard.start
    runs = _guard.runs
    aclose = _guard.close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
