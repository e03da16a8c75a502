"""Turns an agent's model calls into the guard's turns.

A turn is one model call and its tools, and may span processes. An adapter calls `before_model`, saves the
admission's `bookmark` with the reply, and calls `charge`. The next `before_model`, or `finish`, takes that
admission, or the one that `restore` makes of its bookmark.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from guard import (
    AsyncGuard,
    Guard,
    GuardError,
    GuardUnavailable,
    Policy,
    Reason,
    RunNotFound,
    RunStopped,
    TurnDone,
    Usage,
)
from guard.integrations._core.admission import Admission, Bookmark, Charge
from guard.integrations._core.calling import GuardCaller, maybe_await
from guard.integrations._core.calls import as_text
from guard.integrations._core.history import HistoryTail
from guard.integrations._core.scope import Scope


class TurnDriver(GuardCaller):
    """Begins, charges and ends turns on behalf of an adapter. It keeps nothing of any run."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None) -> None:
        super().__init__(guard)
        self._policy = policy

    def restore(self, saved: Bookmark) -> Admission:
        """Return the admission of an earlier invocation's model call, without I/O."""
        turn = self._guard.turn(saved.token) if saved.token else None
        return Admission(saved.run_id, saved.lane, turn, is_restored=True)

    async def open(self, scope: Scope) -> Admission:
        """Start the scope's run and choose a lane, which can be charged before it has a turn."""
        admission = Admission(uuid4().hex if scope.run_id is None else scope.run_id, scope.new_lane())
        if not scope.is_sub_agent:  # to start a parent's run again would give it a fresh budget
            await maybe_await(self._guard.start(admission.run_id, self._policy, scope.labels))
        return admission

    async def before_model(self, scope: Scope, last: Admission | None, history: HistoryTail) -> Admission:
        """End the `last` turn, if there is one, with what followed its reply, and admit the next."""
        if last is None:
            return await self._first_turn(scope)
        # Only between invocations may a person's question start a new run, or it would escape a stop.
        may_start_anew = last.is_restored and history.is_steered and not scope.run_id
        if may_start_anew and await self._is_over(last.run_id):
            return await self._first_turn(scope)
        try:
            turn = await self._following_turn(last, history)
        except RunStopped as stop:  # an unfinished run has no verdict until someone asks
            if may_start_anew and stop.verdict.reason == Reason.WALL_TIME:
                return await self._first_turn(scope)
            raise
        admission = replace(last, turn=turn, is_restored=False)
        if admission.must_take_over and turn.guarded:
            await self._take_over(admission)
        return admission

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

    async def finish(self, admission: Admission, answer: object = None) -> None:
        """Report the agent's final answer. This raises `RunStopped` if a stall warning stands."""
        turn, text = admission.turn, None if answer is None else as_text(answer)
        if not turn:
            snapshot = await maybe_await(self._run(admission).snapshot())
            turn = await self._begin(admission, snapshot.lanes[admission.lane].turn)
        try:
            await maybe_await(turn.finish(text=text))
        except TurnDone:  # by another worker, but the answer is still to be judged
            await maybe_await((await self._begin(admission)).finish(text=text))

    async def pause(self, admission: Admission) -> None:
        """Stop the run's clock while the agent waits for a person. Its next model call restarts it."""
        await maybe_await(self._run(admission).pause(admission.lane))

    async def raise_if_stopped(self, admission: Admission) -> None:
        """Raise `RunStopped` if the run has ended, as it may have while a tool waited for approval."""
        await self.charge(admission, Charge(Usage()))

    async def _first_turn(self, scope: Scope) -> Admission:
        admission = await self.open(scope)
        if scope.lane not in (None, "main"):
            admission.must_take_over = True
            with suppress(GuardUnavailable):  # `begin` raises it too, unless the guard allows an outage
                await self._take_over(admission)
        tools = None if admission.lane == "main" else self._policy.tools if self._policy else {}
        admission.turn = await maybe_await(self._run(admission).begin(lane=admission.lane, tools=tools))
        return admission

    async def _take_over(self, admission: Admission) -> None:
        """Clear a named lane, as its new agent has neither the last one's streak nor what that one read."""
        run = self._run(admission)
        if admission.lane in (await maybe_await(run.snapshot())).lanes:
            await maybe_await(run.steer(admission.lane, new_context=True))
        admission.must_take_over = False

    async def _is_over(self, run_id: str) -> bool:
        try:
            return (await maybe_await(self._guard.run(run_id).snapshot())).verdict is not None
        except RunNotFound:
            return True

    async def _following_turn(self, last: Admission, history: HistoryTail) -> Any:
        """Report the last turn's results, and begin the turn after it."""
        number = None
        with suppress(TurnDone):  # by another worker
            if not last.turn:
                number = await self._end_by_mark(last, history)
            elif history.is_steered:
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
            await maybe_await(self._run(last).steer(last.lane))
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
            return await maybe_await(run.begin(number, lane=admission.lane))
        except TurnDone:
            return await maybe_await(run.begin(lane=admission.lane))

    def _run(self, admission: Admission) -> Any:
        return self._guard.run(admission.run_id)
