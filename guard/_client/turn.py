"""A turn, and the calls on it. They are the methods of both `Turn` and `AsyncTurn`."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, Self, TypeVar

from guard._client.attempt import Attempt
from guard._client.dispatcher import Dispatcher
from guard._evidence.digests import Rules
from guard._models.records import Advice, AdviceKind, Reason, Verdict
from guard._models.reminders import reminder
from guard._models.results import ToolResult
from guard._models.usage import Usage
from guard._store import state as stored
from guard._store.requests import Reply, Request, nothing
from guard.limits import CHECKPOINT_BYTES, check_seconds, checked_text

T = TypeVar("T")

HOLD_MS = 600_000
MOST_REPEATS = 10


class LaneContext(NamedTuple):
    """What the turns of one loop share."""

    dispatcher: Dispatcher
    run_id: str
    keys: tuple[bytes, ...]
    lane: str
    epoch: str | None
    rules: Rules
    numbered: bool


class BaseTurn:
    __slots__ = (
        "_attempt",
        "_context",
        "_is_held",
        "_lease_ms",
        "_refusal",
        "advice",
        "attempt",
        "checkpoint",
        "guarded",
        "lane",
        "last",
        "number",
    )

    def __init__(
        self,
        context: LaneContext,
        attempt: Attempt,
        reply: Reply,
        lease_ms: int | None = None,
        is_held: bool = False,
    ) -> None:
        self._context, self._attempt, self._lease_ms = context, attempt, lease_ms
        self._is_held = is_held
        """Begun with a lease or a reserve: a promise to other workers, which only Redis can keep."""
        self._refusal: Exception | None = None
        self.lane = context.lane
        self.number: int = reply["number"]
        self.attempt: int = reply["attempt"]
        """Counts from 1."""
        self.last = "last" in reply
        """No turn is left after this one."""
        self.guarded = "unguarded" not in reply
        """False if `on_unavailable="allow"` let it go ahead while Redis was away."""
        self.checkpoint: str | None = reply.get("checkpoint")
        """What the lane's latest turn to end with a checkpoint was given."""
        self.advice: list[Advice] = list(map(_advice, reply["advice"])) if "advice" in reply else []

    @property
    def run_id(self) -> str:
        return self._context.run_id

    @property
    def reminder(self) -> str | None:
        """All the advice as one message for the model, to go after the last turn's tool results."""
        return reminder(self.advice) if self.advice else None

    def __repr__(self) -> str:
        return f"<turn {self.number}, attempt {self.attempt}, in lane {self.lane!r} of run {self.run_id!r}>"

    def _call(self, script: str, report: dict[str, Any], read: Callable[[Reply], T]) -> Awaitable[T]:
        context = self._context
        report["lane"], report["number"] = context.lane, self.number
        context.dispatcher.sign(report, context.epoch)
        request = Request(script, context.run_id, context.keys, report, read)
        request.may_wait, request.sender = not self._is_held, None if self.guarded else self
        return context.dispatcher.call(request)

    def _closing_report(
        self, results: Iterable[ToolResult], usage: Usage | None, checkpoint: str | None
    ) -> dict[str, Any]:
        digests = self._context.rules.digests(results)
        if checkpoint is not None:
            checkpoint = checked_text("checkpoint", checkpoint, CHECKPOINT_BYTES, may_be_empty=True)
        report = self._attempt.closing_report(usage)  # last, so that a refused call has charged nothing
        if self.guarded:  # or else its model could be told nothing, so it is charged but not judged
            report["results"] = digests
        if checkpoint is not None:
            report["checkpoint"] = checkpoint
        return report

    def _settle(self, admitted: Self | None, refusal: Exception | None) -> None:
        """Give an unguarded turn the number that Redis has since given it, or the refusal."""
        self._refusal = refusal
        if admitted:
            self.number, self._context = admitted.number, admitted._context

    def _successor(self, reply: Reply) -> Self:
        attempt = self._attempt.successor = self._attempt.successor or Attempt(self._attempt.id)
        attempt.handed_out += 1
        if attempt.handed_out > MOST_REPEATS:  # a loop that only resends would run unguarded
            raise ValueError(f"{self!r} ended long ago: go on with the turn that `next` returns")
        return type(self)(self._context, attempt, reply)


TurnT = TypeVar("TurnT", bound=BaseTurn)


async def charge(
    self: BaseTurn, usage: Usage | None = None, *, retries: int = 0, context_recoveries: int = 0
) -> None:
    """Report spending in the middle of the turn, such as before tools that may crash. Reports add up."""
    await self._call("charge", self._attempt.report(usage, retries, context_recoveries), nothing)


async def end(
    self: BaseTurn,
    results: Iterable[ToolResult] = (),
    *,
    usage: Usage | None = None,
    checkpoint: str | None = None,
) -> None:
    """End the turn with its tool results."""
    await self._call("end", self._closing_report(results, usage, checkpoint), nothing)


async def next(
    self: TurnT,
    results: Iterable[ToolResult] = (),
    *,
    usage: Usage | None = None,
    checkpoint: str | None = None,
) -> TurnT:
    """End the turn and begin the lane's next one, in one round trip."""
    report = self._closing_report(results, usage, checkpoint)
    if self._context.numbered:
        report["numbered"] = True
    return await self._call("next", report, self._successor)


async def finish(
    self: BaseTurn, *, usage: Usage | None = None, checkpoint: str | None = None
) -> Verdict | None:
    """The model has answered: complete the run. Outside `main`, end only the turn and return `None`."""
    return await self._call("finish", self._closing_report((), usage, checkpoint), _completion)


async def renew(self: BaseTurn) -> None:
    """Make the lease, and any reservation, last its full term again from now.

    Raises `TurnBusy` if a later attempt has taken the turn, and `TurnDone` if it has ended.
    """
    terms = {"lease_ms": self._lease_ms or 0, "hold_ms": self._lease_ms or HOLD_MS}
    await self._call("renew", self._attempt.report() | terms, nothing)


async def release(self: BaseTurn) -> None:
    """Give up the lease, and any reservation, so that another attempt can begin at once."""
    await self._call("release", self._attempt.report(), nothing)


def lease_milliseconds(lease: float) -> int:
    check_seconds("lease", lease)
    return max(1, round(lease * 1000))


def _completion(reply: Reply) -> Verdict | None:
    return stored.verdict(reply["state"]) if "state" in reply else None


def _advice(item: dict[str, Any]) -> Advice:
    budget = Reason(item["budget"]) if "budget" in item else None
    return Advice(
        AdviceKind(item["kind"]), item["count"], item.get("tool"), item.get("error"), budget, "firm" in item
    )
