"""Turns an agent's model calls into the guard's turns.

A turn is one model call and its tools, and may span processes. An adapter calls `before_model`, saves the
admission's `bookmark` with the reply, and calls `charge`. The next `before_model`, or `finish`, takes that
admission, or the one that `restore` makes of its bookmark.
"""

from contextlib import suppress
from uuid import uuid4

from guard import (
    AsyncGuard,
    BudgetSpent,
    Guard,
    GuardError,
    GuardUnavailable,
    Policy,
    Reason,
    RunNotFound,
    RunStopped,
)
from guard._loop.admission import Admission, Bookmark, Charge
from guard._loop.history import HistoryTail
from guard._loop.steps import TurnSteps, maybe_await
from guard.integrations._core.calling import GuardCaller
from guard.integrations._core.scope import Scope


class TurnDriver(GuardCaller, TurnSteps):
    """Finds an invocation's run and lane, and takes its turns for an adapter. It keeps nothing of any run."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None) -> None:
        GuardCaller.__init__(self, guard)
        TurnSteps.__init__(self, guard.run)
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
            admission = await self.admit_next(last, history)
        except RunStopped as stop:  # an unfinished run has no verdict until someone asks
            if may_start_anew and stop.verdict.reason == Reason.WALL_TIME:
                return await self._first_turn(scope)
            raise
        if admission.must_take_over and admission.turn.guarded:
            await self._take_over(admission)
        return admission

    async def charge_unadmitted(self, scope: Scope, last: Admission | None, *charges: Charge) -> None:
        """Charge what an invocation has spent before a turn that never came. It raises no guard's error."""
        if not charges:
            return
        with suppress(GuardError):
            with suppress(BudgetSpent, RunNotFound):
                if last or scope.run_id:
                    await self.charge(last or await self.open(scope), *charges)
                    return
            if not scope.is_sub_agent:
                await self._charge_without_run(scope, charges)

    async def _charge_without_run(self, scope: Scope, charges: tuple[Charge, ...]) -> None:
        """Record the spend as a run that has failed. In shadow mode, no shared budget refuses its start."""
        policy = (self._policy or Policy()).model_copy(update={"shadow": True})
        run = await maybe_await(self._guard.start(uuid4().hex, policy, scope.labels))
        await self.charge(Admission(run.id, "main"), *charges)
        await maybe_await(run.fail("the agent ended before its first turn"))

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
