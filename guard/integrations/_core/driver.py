"""Turns an agent's model calls into the guard's turns.

A turn is one model call and its tools, and may span processes. An adapter reads its framework's history into
a `HistoryTail` and calls `before_model`. When the reply comes, it calls `remember_turn` and `charge`.
"""

import logging
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from threading import Lock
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
from guard.integrations._core.calling import GuardCaller, maybe_await
from guard.integrations._core.history import HistoryTail
from guard.integrations._core.scope import Scope
from guard.integrations._core.usage import Bill

MAX_OPEN_TURNS = 10_000

log = logging.getLogger("guard")


@dataclass(slots=True)
class Admission:
    """Stands for an admitted model call. The adapter saves `run_id` so that a resume finds the run."""

    run_id: str
    lane: str
    _turn: Any = None
    """This is `None` if an earlier invocation admitted the call, and this one only runs its tools."""
    _needs_price: bool | None = None
    """This is `None` until the run's policy has been read. Meanwhile usage is priced, to be safe."""
    _must_join_lane: bool = False
    """Redis has yet to hear that another agent has taken over the lane."""

    @property
    def reminder(self) -> str | None:
        reminder: str | None = self._turn.reminder
        return reminder


class TurnDriver(GuardCaller):
    """Begins, charges and ends turns on behalf of an adapter, for any number of runs at once."""

    def __init__(self, guard: Guard | AsyncGuard, policy: Policy | None) -> None:
        super().__init__(guard)
        self._can_price = find_spec("genai_prices") is not None
        if _has_cost_limit(policy) and not self._can_price:
            raise ModuleNotFoundError("max_cost needs turnguard's `prices` extra", name="genai_prices")
        self._policy = policy
        # Only a shortcut: a turn that is not here is taken up again from Redis.
        self._open: OrderedDict[tuple[str, str, str | None], Admission] = OrderedDict()
        self._lock = Lock()

    async def before_model(
        self, scope: Scope, known_id: str | None, history: HistoryTail, is_first: bool
    ) -> Admission:
        """Report the last turn's results, and admit a turn. `known_id` is the run that the history was in.

        Only an invocation's first call may start a new run, or a message within it would escape a stop.
        """
        run_id = scope.run_id or known_id
        if run_id and history.mark:
            if (admission := self._take(run_id, scope.lane, history.mark)) and not history.is_steered:
                with suppress(TurnDone):  # by another worker
                    turn = await maybe_await(admission._turn.next(history.results, checkpoint=history.mark))
                    return await self._joined(replace(admission, _turn=turn))
            may_start_anew = is_first and history.is_steered and not scope.run_id
            try:
                if admission := await self._resume(scope, run_id, history, may_start_anew):
                    return admission
            except RunStopped as stop:  # an unfinished run has no verdict until someone asks
                if not (may_start_anew and stop.verdict.reason == Reason.WALL_TIME):
                    raise
        run_id = scope.run_id or uuid4().hex
        if not scope.is_joining:
            await maybe_await(self._guard.start(run_id, self._policy, scope.labels))
        needs_price = _has_cost_limit(self._policy)
        admission = Admission(
            run_id, scope.lane, _needs_price=needs_price, _must_join_lane=bool(scope.run_id)
        )
        with suppress(GuardUnavailable):  # `begin` raises it too, unless the guard allows an outage
            await self._join_lane(admission)
        admission._turn = await maybe_await(self._guard.run(run_id).begin(lane=scope.lane))
        return await self._joined(admission)

    async def _join_lane(self, admission: Admission) -> None:
        """Take over a lane of a named run, which another agent may have started under another policy."""
        if not admission._must_join_lane:
            return
        run, admission._needs_price = self._guard.run(admission.run_id), True
        snapshot = await maybe_await(run.snapshot())
        if admission.lane != "main" and admission.lane in snapshot.lanes:
            # A new sub-agent is not to blame for the last one's streak, and has not read what that one did.
            await maybe_await(run.steer(admission.lane, new_context=True))
        admission._needs_price, admission._must_join_lane = _has_cost_limit(snapshot.policy), False

    async def _joined(self, admission: Admission) -> Admission:
        """Return the admission, after joining its lane if an outage prevented that earlier."""
        if admission._turn.guarded:
            await self._join_lane(admission)
        return admission

    async def admit_retry(self, admission: Admission) -> Admission:
        """Admit another attempt at a model call that failed."""
        return replace(
            admission,
            _turn=await _begin(self._guard.run(admission.run_id), admission._turn.number, admission.lane),
        )

    def _take(self, run_id: str, lane: str, response_mark: str | None) -> Admission | None:
        with self._lock:
            return self._open.pop((run_id, lane, response_mark), None)

    async def _resume(
        self, scope: Scope, run_id: str, history: HistoryTail, may_start_anew: bool
    ) -> Admission | None:
        """Report the last turn and admit the next, from what Redis knows of the run.

        Return `None` if the run is over and `may_start_anew` lets a person's new question start another.
        """
        run = self._guard.run(run_id)
        try:
            snapshot = await maybe_await(run.snapshot())
        except RunNotFound:
            if may_start_anew:
                return None
            raise  # to start it again would give it a fresh budget
        if snapshot.verdict and may_start_anew:
            return None

        lane = snapshot.lanes.get(scope.lane)
        number = lane.turn if lane else 0
        # If the checkpoint is ours, the results were reported and the model call after them was lost.
        if lane and lane.checkpoint != history.mark:
            with suppress(TurnDone):
                unreported = await maybe_await(run.begin(number, lane=scope.lane))
                await maybe_await(unreported.end(history.results, checkpoint=history.mark))
        if history.is_steered:
            await maybe_await(run.steer(scope.lane))
        repeated = number if lane and lane.checkpoint == history.mark else None
        turn = await _begin(run, repeated, scope.lane)
        return Admission(run_id, scope.lane, turn, _has_cost_limit(snapshot.policy))

    def remember_turn(self, admission: Admission, response_mark: str | None) -> None:
        """Keep the turn of a response, in order to end it when that response's tool results come."""
        with self._lock:
            self._open[admission.run_id, admission.lane, response_mark] = admission
            if len(self._open) > MAX_OPEN_TURNS:
                self._open.popitem(last=False)

    async def charge(self, admission: Admission, *bills: Bill) -> None:
        """Charge a response before its tools run, or before its answer is accepted."""
        if bills and admission._needs_price is None:
            with suppress(GuardUnavailable):  # the charge raises it too, unless the guard allows an outage
                snapshot = await maybe_await(self._guard.run(admission.run_id).snapshot())
                admission._needs_price = _has_cost_limit(snapshot.policy)
        error = None
        for bill in bills:
            try:
                await self._charge_one(admission, *bill)
            except GuardError as refusal:  # the rest was spent all the same
                error = refusal
        if error:
            raise error

    async def _charge_one(self, admission: Admission, usage: Usage | None, models: Collection[str]) -> None:
        if usage is None:
            log.warning("a reply in run %r has no usage, so its tokens are not counted", admission.run_id)
            return
        if admission._needs_price is not False and self._can_price and usage.cost is None:
            # The dearest, and a model without a price may be dearer than any.
            usage = max(map(usage.priced, models), key=lambda each: (each.cost is None, each.cost or 0))
        if admission._turn:
            await maybe_await(admission._turn.charge(usage))
        else:
            await maybe_await(self._guard.run(admission.run_id).charge(usage, lane=admission.lane))

    async def raise_if_stopped(self, run_id: str) -> None:
        """Raise `RunStopped` if the run has ended, as it may have while a tool waited for approval."""
        if verdict := (await maybe_await(self._guard.run(run_id).snapshot())).verdict:
            raise RunStopped(run_id, verdict)

    async def finish(self, run_id: str, lane: str, response_mark: str | None) -> None:
        """Report the agent's final answer. This raises `RunStopped` if a stall warning stands."""
        run: Any = self._guard.run(run_id)
        try:
            if admission := self._take(run_id, lane, response_mark):
                turn = admission._turn
            else:  # its last model call was made in another process
                snapshot = await maybe_await(run.snapshot())
                turn = await maybe_await(run.begin(snapshot.lanes[lane].turn, lane=lane))
            await maybe_await(turn.finish())
        except TurnDone:  # by another worker, but the answer is still to be judged
            turn = await maybe_await(run.begin(lane=lane))
            await maybe_await(turn.finish())

    async def pause(self, run_id: str, lane: str) -> None:
        """Stop the run's clock while the agent waits for a person. Its next model call restarts it."""
        await maybe_await(self._guard.run(run_id).pause(lane))


def _has_cost_limit(policy: Policy | None) -> bool:
    return isinstance(policy, Policy) and policy.max_cost is not None


async def _begin(run: Any, number: int | None, lane: str) -> Any:
    """Begin that turn again, or a new one if it has ended."""
    try:
        return await maybe_await(run.begin(number, lane=lane))
    except TurnDone:
        return await maybe_await(run.begin(lane=lane))
