"""Define the calls on a turn, which are the methods of both `Turn` and `AsyncTurn`."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

from guard._client.attempt import Attempt
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.spending import Expense
from guard._evidence.digests import NO_RULES, Rules, known_rules, stored_rules
from guard._evidence.fingerprint import fingerprint
from guard._loop.watch import note_guard_at_work
from guard._models.records import Advice, AdviceKind, Reason, Verdict
from guard._models.reminders import reminder
from guard._models.results import ToolResult, checked_results
from guard._models.usage import Usage
from guard._store import state as stored
from guard._store.requests import Reply, Request, nothing, unguarded_id
from guard._store.tokens import Token
from guard.limits import CHECKPOINT_BYTES, check_seconds, checked_text

HOLD_MS = 600_000
MOST_REPEATS = 10
_CLOSING_SCRIPTS = ("end", "next", "finish")


class LaneContext(NamedTuple):
    """What the turns of one loop share."""

    dispatcher: Dispatcher
    run_id: str
    keys: tuple[bytes, ...]
    lane: str
    epoch: str | None
    rules: Rules | None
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
        self.last: bool = reply.get("last", False)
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
    def token(self) -> str:
        """Short text with which `guard.turn` goes on with this same attempt, in any process."""
        context = self._context
        attempt_id = self._attempt.id if self.guarded else unguarded_id(self._attempt.id, self.number)
        rules = context.rules.name if context.rules else None
        where = context.run_id, context.epoch, self.lane, self.number, self.attempt
        return str(
            Token(*where, attempt_id, rules, self._lease_ms, self._is_held, context.numbered, self.last)
        )

    @classmethod
    def _copy(cls, dispatcher: Dispatcher, token: Token) -> Self:
        keys, rules = dispatcher.keys.of(token.run_id), known_rules(token.rules)
        context = LaneContext(
            dispatcher, token.run_id, keys, token.lane, token.epoch, rules, token.is_numbered
        )
        admitted = {"number": token.number, "attempt": token.attempt, "last": token.is_last}
        return cls(context, Attempt(token.attempt_id, is_copy=True), admitted, token.lease_ms, token.is_held)

    @property
    def reminder(self) -> str | None:
        """All the advice as one message for the model, to go after the last turn's tool results."""
        return reminder(self.advice) if self.advice else None

    def __repr__(self) -> str:
        return f"<turn {self.number}, attempt {self.attempt}, in lane {self.lane!r} of run {self.run_id!r}>"

    def _report[T](self, script: str, read: Callable[[Reply], T], **fields: Any) -> Awaitable[T]:
        """Call a script with all that the attempt has spent."""
        note_guard_at_work()
        context, tally = self._context, self._attempt.tally
        report, expenses = tally.report(is_closing=script in _CLOSING_SCRIPTS)
        report.update(fields, lane=context.lane, number=self.number)
        context.dispatcher.sign(report, context.epoch)
        request = Request(script, context.run_id, context.keys, report, read)
        request.may_wait, request.sender = not self._is_held, None if self.guarded else self
        if expenses:
            request.acknowledge = partial(tally.acknowledge, expenses)
        return context.dispatcher.call(request)

    async def _outcome(
        self, results: Iterable[ToolResult], usage: Usage | None, checkpoint: str | None
    ) -> dict[str, Any]:
        """Return the fields of a call that ends the turn.

        Bad arguments leave no trace. If the call fails in any other way, the next one carries its usage.
        """
        tally = self._attempt.tally
        if not isinstance(results, list) and isinstance(results, Iterator):  # which may run tools that raise
            tally.add_closing(usage)
        results = checked_results(results)
        fields: dict[str, Any] = {}
        if checkpoint is not None:
            fields["checkpoint"] = checked_text("checkpoint", checkpoint, CHECKPOINT_BYTES, may_be_empty=True)
        tally.add_closing(usage)
        rules = self._context.rules or (await self._fetch_rules() if results and self.guarded else NO_RULES)
        # Results are not judged if the turn's model could be told nothing, or their rules are out of reach.
        if self.guarded and rules:
            fields["results"] = rules.digests(results)
        return fields

    async def _fetch_rules(self) -> Rules | None:
        """Ask Redis for the lane's rules, which a process that has only a token may not know."""
        context, fields = self._context, {"lane": self.lane}
        context.dispatcher.sign(fields, context.epoch)
        request = Request("rules", context.run_id, context.keys, fields, read_rules)
        request.may_wait = not self._is_held
        self._context = context._replace(rules=await context.dispatcher.call(request))
        return self._context.rules

    def _settle(self, admitted: Self | None, refusal: Exception | None) -> None:
        """Give an unguarded turn the number that Redis has since given it, or the refusal."""
        self._refusal = refusal
        if admitted:
            self.number, self._context = admitted.number, admitted._context

    def _successor(self, reply: Reply) -> Self:
        attempt = self._attempt.follow()
        if attempt.handed_out > MOST_REPEATS:  # a loop that only resends would run unguarded
            raise ValueError(f"{self!r} ended long ago: go on with the turn that `next` returns")
        return type(self)(self._context, attempt, reply)


async def charge(
    self: BaseTurn,
    usage: Usage | None = None,
    key: str | None = None,
    *,
    retries: int = 0,
    context_recoveries: int = 0,
) -> None:
    """Report spending in the middle of the turn, such as before tools that may crash.

    Reports add up, except that those with the same `key` count once in the run.
    """
    self._attempt.tally.add(Expense.of(usage, key, retries, context_recoveries))
    await self._report("charge", nothing)


async def end(
    self: BaseTurn,
    results: Iterable[ToolResult] = (),
    *,
    usage: Usage | None = None,
    checkpoint: str | None = None,
) -> None:
    """End the turn with its tool results."""
    await self._report("end", nothing, **await self._outcome(results, usage, checkpoint))


async def next[TurnT: BaseTurn](
    self: TurnT,
    results: Iterable[ToolResult] = (),
    *,
    usage: Usage | None = None,
    checkpoint: str | None = None,
) -> TurnT:
    """End the turn and begin the lane's next one, in one round trip."""
    outcome = await self._outcome(results, usage, checkpoint)
    if self._context.numbered:
        outcome["numbered"] = True
    if self._attempt.successor:
        outcome["handed_out"] = True
    return await self._report("next", self._successor, **outcome)


async def pause(
    self: BaseTurn,
    results: Iterable[ToolResult] = (),
    *,
    text: str | None = None,
    usage: Usage | None = None,
    checkpoint: str | None = None,
) -> bool:
    """End the turn and pause its lane. Return false if a resume of a task's lane has come first.

    `text` is the model's answer, by which a turn without results is judged, as for `finish`.
    """
    outcome = _answer_field(self, text) | await self._outcome(results, usage, checkpoint)
    if not outcome.get("results"):  # asking a person is no failure to make progress
        outcome.pop("results", None)
    return await self._report("end", lambda reply: "paused" in reply, pause=True, **outcome)


async def finish(
    self: BaseTurn, *, text: str | None = None, usage: Usage | None = None, checkpoint: str | None = None
) -> Verdict | None:
    """Complete the run, as the model has answered. Outside `main`, end only the turn and return `None`.

    `text` is the answer. Only its digest reaches Redis, which tells by it whether a lane repeats itself.
    """
    outcome = _answer_field(self, text) | await self._outcome((), usage, checkpoint)
    return await self._report("finish", _completion, **outcome)


async def renew(self: BaseTurn) -> None:
    """Make the lease, and any reservation, last its full term again from now.

    Raise `TurnBusy` if a later attempt has taken the turn, or if the reservation has lapsed and others have
    taken its room. Raise `TurnDone` if the turn has ended.
    """
    await self._report("renew", nothing, lease_ms=self._lease_ms or 0, hold_ms=self._lease_ms or HOLD_MS)


async def release(self: BaseTurn, *, delay: float = 0) -> None:
    """Give up the lease, and any reservation, so that another attempt can begin at once.

    For a task's lane, `delay` is the countdown of that attempt, during which no sweep publishes it.
    """
    await self._report("release", nothing, **delay_field(delay))


def read_rules(reply: Reply) -> Rules | None:
    """Read a lane's tool rules from a reply. One that stands in for Redis's has none."""
    if "tools" not in reply:
        return None
    lane_tools, preview = reply.get("lane_tools", "{}"), reply.get("preview", 0)
    return stored_rules(reply["tools"], reply["error_scopes"], lane_tools, preview)


def milliseconds(name: str, seconds: float) -> int:
    check_seconds(name, seconds)
    return max(1, round(seconds * 1000))


def delay_field(delay: float) -> dict[str, int]:
    check_seconds("delay", delay, may_be_zero=True)
    return {"delay_ms": milliseconds("delay", delay)} if delay else {}


def _answer_field(turn: BaseTurn, text: str | None) -> dict[str, Any]:
    if not (text is None or isinstance(text, str)):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    return {"text": fingerprint(text)} if text is not None and turn.guarded else {}


def _completion(reply: Reply) -> Verdict | None:
    return stored.verdict(reply["state"]) if "state" in reply else None


def _advice(item: dict[str, Any]) -> Advice:
    budget = Reason.named(item["budget"]) if "budget" in item else None
    kind = AdviceKind.named(item["kind"])
    tone = "firm" in item, "waiting" in item
    return Advice(kind, item.get("count", 0), item.get("tool"), item.get("error"), budget, *tone)
