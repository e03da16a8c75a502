"""What the framework adapters share: a turn is one model call and its tools, and may span processes.

An adapter reads its framework's history into a `History`, and calls `before_model`, then `keep` and `charge`.
"""

import logging
from collections import OrderedDict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple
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
    ToolResult,
    TurnDone,
    Usage,
)
from guard.integrations._bridge import Bridge, done
from guard.integrations._scope import Scope

OPEN_TURNS = 10_000

log = logging.getLogger("guard")

Bill = tuple[Usage | None, Collection[str]]
"""What was spent, and the models that may have spent it."""


class History(NamedTuple):
    """What has happened since the model's last response."""

    mark: str | None = None
    """That response's `mark`, or `None` if there is none, or it was a final answer."""
    results: Sequence[ToolResult] = ()
    """The outcomes of its calls."""
    is_steered: bool = False
    """Whether a person has written since. The guard's own reminders don't count."""


def mark(position: int, call_ids: Sequence[str]) -> str:
    """Names a response by its position in the history and its calls, as either alone can recur."""
    return f"{position}:{blake2b(repr(list(call_ids)).encode(), digest_size=6).hexdigest()}"


@dataclass(slots=True)
class Admission:
    """An admitted model call. The adapter keeps `run_id` with its history, so that a resume continues it."""

    run_id: str
    lane: str
    _turn: Any = None
    """`None` if an earlier invocation admitted it, and this one only runs its tools."""
    _needs_price: bool | None = None
    """`None` until the run's policy has been read. Meanwhile usage is priced, to be safe."""
    _is_newcomer: bool = False
    """Redis has yet to hear that another agent has taken over the lane."""

    @property
    def reminder(self) -> str | None:
        reminder: str | None = self._turn.reminder
        return reminder


class Steward(Bridge):
    """Serves any number of runs at once."""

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
        self, scope: Scope, known_id: str | None, history: History, is_first: bool
    ) -> Admission:
        """Report the last turn's results, and admit a turn. `known_id` is the run that the history was in.

        Only an invocation's first call may start a new run, or a message within it would escape a stop.
        """
        run_id = scope.run_id or known_id
        if run_id and history.mark:
            if (admission := self._take(run_id, scope.lane, history.mark)) and not history.is_steered:
                with suppress(TurnDone):  # by another worker
                    turn = await done(admission._turn.next(history.results, checkpoint=history.mark))
                    return await self._introduced(replace(admission, _turn=turn))
            may_start_anew = is_first and history.is_steered and not scope.run_id
            try:
                if admission := await self._resume(scope, run_id, history, may_start_anew):
                    return admission
            except RunStopped as stop:  # an unfinished run has no verdict until someone asks
                if not (may_start_anew and stop.verdict.reason == Reason.WALL_TIME):
                    raise
        run_id = scope.run_id or uuid4().hex
        if not scope.is_joining:
            await done(self._guard.start(run_id, self._policy, scope.labels))
        needs_price = _has_cost_limit(self._policy)
        admission = Admission(run_id, scope.lane, _needs_price=needs_price, _is_newcomer=bool(scope.run_id))
        with suppress(GuardUnavailable):  # `begin` raises it too, unless the guard allows an outage
            await self._introduce(admission)
        admission._turn = await done(self._guard.run(run_id).begin(lane=scope.lane))
        return await self._introduced(admission)

    async def _introduce(self, admission: Admission) -> None:
        """Only a named run can have been started by another, under another policy."""
        if not admission._is_newcomer:
            return
        run, admission._needs_price = self._guard.run(admission.run_id), True
        snapshot = await done(run.snapshot())
        if admission.lane != "main" and admission.lane in snapshot.lanes:
            # A new sub-agent is not to blame for the last one's streak, and has not read what that one did.
            await done(run.steer(admission.lane, new_context=True))
        admission._needs_price, admission._is_newcomer = _has_cost_limit(snapshot.policy), False

    async def _introduced(self, admission: Admission) -> Admission:
        """Makes up for an introduction that an outage prevented."""
        if admission._turn.guarded:
            await self._introduce(admission)
        return admission

    async def again(self, admission: Admission) -> Admission:
        """Admit another attempt at a model call that failed."""
        return replace(
            admission,
            _turn=await _begin(self._guard.run(admission.run_id), admission._turn.number, admission.lane),
        )

    def _take(self, run_id: str, lane: str, response_mark: str | None) -> Admission | None:
        with self._lock:
            return self._open.pop((run_id, lane, response_mark), None)

    async def _resume(
        self, scope: Scope, run_id: str, history: History, may_start_anew: bool
    ) -> Admission | None:
        """`None` if a person has asked anew after a run of our own naming had ended."""
        run = self._guard.run(run_id)
        try:
            snapshot = await done(run.snapshot())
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
                unreported = await done(run.begin(number, lane=scope.lane))
                await done(unreported.end(history.results, checkpoint=history.mark))
        if history.is_steered:
            await done(run.steer(scope.lane))
        repeated = number if lane and lane.checkpoint == history.mark else None
        turn = await _begin(run, repeated, scope.lane)
        return Admission(run_id, scope.lane, turn, _has_cost_limit(snapshot.policy))

    def keep(self, admission: Admission, response_mark: str | None) -> None:
        """The model has responded, so this turn is the one to end when that response's results come."""
        with self._lock:
            self._open[admission.run_id, admission.lane, response_mark] = admission
            if len(self._open) > OPEN_TURNS:
                self._open.popitem(last=False)

    async def charge(self, admission: Admission, *bills: Bill) -> None:
        """Charge a response before its tools run, or before its answer is accepted."""
        if bills and admission._needs_price is None:
            with suppress(GuardUnavailable):  # the charge raises it too, unless the guard allows an outage
                snapshot = await done(self._guard.run(admission.run_id).snapshot())
                admission._needs_price = _has_cost_limit(snapshot.policy)
        error = None
        for bill in bills:
            try:
                await self._pay(admission, *bill)
            except GuardError as refusal:  # the rest was spent all the same
                error = refusal
        if error:
            raise error

    async def _pay(self, admission: Admission, usage: Usage | None, models: Collection[str]) -> None:
        if usage is None:
            log.warning("a reply in run %r has no usage, so its tokens are not counted", admission.run_id)
            return
        if admission._needs_price is not False and self._can_price and usage.cost is None:
            # The dearest, and a model without a price may be dearer than any.
            usage = max(map(usage.priced, models), key=lambda each: (each.cost is None, each.cost or 0))
        if admission._turn:
            await done(admission._turn.charge(usage))
        else:
            await done(self._guard.run(admission.run_id).charge(usage, lane=admission.lane))

    async def check(self, run_id: str) -> None:
        """Before a tool that has waited: raises `RunStopped` if the run has ended meanwhile."""
        if verdict := (await done(self._guard.run(run_id).snapshot())).verdict:
            raise RunStopped(run_id, verdict)

    async def finish(self, run_id: str, lane: str, response_mark: str | None) -> None:
        """The agent has its final answer. Raises `RunStopped` if a stall warning stands."""
        run: Any = self._guard.run(run_id)
        try:
            if admission := self._take(run_id, lane, response_mark):
                turn = admission._turn
            else:  # its last model call was made in another process
                turn = await done(run.begin((await done(run.snapshot())).lanes[lane].turn, lane=lane))
            await done(turn.finish())
        except TurnDone:  # by another worker, but the answer is still to be judged
            turn = await done(run.begin(lane=lane))
            await done(turn.finish())

    async def pause(self, run_id: str, lane: str) -> None:
        """The agent waits for a person. Its next model call restarts the clock."""
        await done(self._guard.run(run_id).pause(lane))


def _has_cost_limit(policy: Policy | None) -> bool:
    return isinstance(policy, Policy) and policy.max_cost is not None


async def _begin(run: Any, number: int | None, lane: str) -> Any:
    """That turn again, or a new one if it has ended."""
    try:
        return await done(run.begin(number, lane=lane))
    except TurnDone:
        return await done(run.begin(lane=lane))
