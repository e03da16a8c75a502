"""Takes a lane from one model call to the next, for a blocking guard and an async one alike."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from guard._errors import GuardError, TurnDone
from guard._loop.admission import Admission, Charge
from guard._loop.history import HistoryTail
from guard._loop.text import as_text
from guard._models.records import Verdict
from guard._models.usage import Usage


class TurnSteps:
    """Admits, charges and ends turns, in whichever process the last one was admitted."""

    def __init__(self, find_run: Callable[[str], Any], reserve: Usage | None = None) -> None:
        self._find_run, self._reserve = find_run, reserve

    async def admit(self, admission: Admission, is_steered: bool = False) -> Admission:
        """Admit a turn in a lane that has none to end."""
        if is_steered:
            await self.steer(admission)
        return admission.with_turn(await self._begin(admission))

    async def admit_next(self, last: Admission, history: HistoryTail) -> Admission:
        """End the `last` turn with what followed its reply, and admit the next."""
        return last.with_turn(await self._following_turn(last, history))

    async def admit_retry(self, admission: Admission) -> Admission:
        """Admit another attempt at a model call that failed."""
        return replace(admission, turn=await self._begin(admission, admission.turn.number))

    async def charge(self, admission: Admission, *charges: Charge) -> None:
        """Charge model calls, before their tools run or their answer is accepted."""
        error = None
        for usage, key, retries in charges:
            try:
                if admission.turn:
                    await maybe_await(admission.turn.charge(usage, key, retries=retries))
                else:
                    await maybe_await(self._run(admission).charge(usage, key, lane=admission.lane))
            except GuardError as refusal:  # the rest was spent all the same
                error = refusal
        if error:
            raise error

    async def finish(self, admission: Admission, answer: object = None) -> Verdict | None:
        """Report the agent's final answer. This raises `RunStopped` if a stall warning stands."""
        turn, text = admission.turn, None if answer is None else as_text(answer)
        if not turn:
            snapshot = await maybe_await(self._run(admission).snapshot())
            turn = await self._begin(admission, snapshot.lanes[admission.lane].turn)
        try:
            verdict: Verdict | None = await maybe_await(turn.finish(text=text))
        except TurnDone:  # by another worker, but the answer is still to be judged
            verdict = await maybe_await((await self._begin(admission)).finish(text=text))
        return verdict

    async def pause(self, admission: Admission) -> None:
        """Stop the run's clock while the agent waits for a person. Its next model call restarts it."""
        await maybe_await(self._run(admission).pause(admission.lane))

    async def resume(self, admission: Admission) -> None:
        await maybe_await(self._run(admission).resume(admission.lane))

    async def steer(self, admission: Admission) -> None:
        await maybe_await(self._run(admission).steer(admission.lane))

    async def has_turns(self, admission: Admission) -> bool:
        lane = (await maybe_await(self._run(admission).snapshot())).lanes.get(admission.lane)
        return bool(lane and lane.turn)

    async def raise_if_stopped(self, admission: Admission) -> None:
        """Raise `RunStopped` if the run has ended, as it may have while a tool waited for approval."""
        await self.charge(admission, Charge(Usage()))

    async def _following_turn(self, last: Admission, history: HistoryTail) -> Any:
        """Report the last turn's results, and begin the turn after it."""
        number = None
        with suppress(TurnDone):  # by another worker
            if not last.turn:
                number = await self._end_by_mark(last, history)
            elif history.is_steered or self._reserve:  # `next` takes no reserve
                await maybe_await(last.turn.end(history.results, checkpoint=history.mark))
            elif not last.is_restored:
                return await maybe_await(last.turn.next(history.results, checkpoint=history.mark))
            else:
                # The next turn has this checkpoint only if nobody has gone on from this history before.
                # If somebody has, their model call was lost, and making it again is another attempt.
                checkpoint = f"{history.mark or ''} {uuid4().hex}"
                turn = await maybe_await(last.turn.next(history.results, checkpoint=checkpoint))
                if turn.checkpoint == checkpoint or not turn.guarded:
                    return turn
                number = turn.number
        if history.is_steered:
            await self.steer(last)
        return await self._begin(last, number)

    async def _end_by_mark(self, last: Admission, history: HistoryTail) -> int | None:
        """End a turn whose token is unknown. If it had ended, return the number of the turn to make again."""
        run = self._run(last)
        lane = (await maybe_await(run.snapshot())).lanes.get(last.lane)
        if not (lane and lane.turn):  # a run that continues another has its lanes before any turn
            return None
        if lane.checkpoint and lane.checkpoint.partition(" ")[0] == history.mark:
            return int(lane.turn)
        turn = await maybe_await(run.begin(lane.turn, lane=last.lane))
        await maybe_await(turn.end(history.results, checkpoint=history.mark))
        return None

    async def _begin(self, admission: Admission, number: int | None = None) -> Any:
        """Begin that turn of the lane again, or a new one if it has ended."""
        run = self._run(admission)
        try:
            return await maybe_await(run.begin(number, lane=admission.lane, reserve=self._reserve))
        except TurnDone:
            return await maybe_await(run.begin(lane=admission.lane, reserve=self._reserve))

    def _run(self, admission: Admission) -> Any:
        return self._find_run(admission.run_id)


async def maybe_await(result: Any) -> Any:
    """Return the result of a blocking or an async call, awaiting it if need be."""
    return await result if inspect.isawaitable(result) else result
