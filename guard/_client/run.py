"""Define the calls on a run, which are the methods of both `Run` and `AsyncRun`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic_core import from_json

from guard._client.attempt import Attempt
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.index import Entry
from guard._client.spending import Expense, Tally, amounts
from guard._client.turn import HOLD_MS, BaseTurn, LaneContext, delay_field, milliseconds, read_rules
from guard._errors import GuardUnavailable
from guard._loop.watch import note_guard_at_work
from guard._models.budgets import BUDGETS
from guard._models.policy import ToolRule, checked_policy
from guard._models.records import Event, Outcome, Snapshot, Verdict
from guard._models.usage import Usage
from guard._store import state as stored
from guard._store.requests import Reply, Request, new_id, nothing
from guard._store.summary import Summary
from guard.limits import ID_BYTES, NOTE_CHARACTERS, checked_count, checked_text

EXTENDABLE = (*(budget.limit for budget in BUDGETS), "max_waits")

restarted_lanes: ContextVar[set[tuple[str, str]] | None] = ContextVar("turnguard_restarted", default=None)
"""Within `queues.restarted()`, the runs and lanes that have been given their new context."""


class BaseRun[TurnT: BaseTurn]:
    __slots__ = ("_dispatcher", "_epoch", "_keys", "id")
    _turn_class: type[TurnT]

    def __init__(self, dispatcher: Dispatcher, id: str, epoch: str | None = None) -> None:
        self.id = checked_text("run id", id, ID_BYTES)
        self._epoch = None if epoch is None else checked_text("epoch", epoch, ID_BYTES)
        self._dispatcher, self._keys = dispatcher, dispatcher.keys.of(self.id)

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    def _request[T](self, script: str, read: Callable[[Reply], T], **fields: Any) -> Request[T]:
        if "lane" in fields:
            fields["lane"] = checked_text("lane", fields["lane"], ID_BYTES)
        else:
            fields.update(lane="main", whole_run=True)
        self._dispatcher.sign(fields, self._epoch)
        return Request(script, self.id, self._keys, fields, read)

    async def _change(self, script: str, **fields: Any) -> None:
        await self._dispatcher.call(self._request(script, nothing, id=new_id(), **fields))


async def begin[TurnT: BaseTurn](
    self: BaseRun[TurnT],
    number: int | None = None,
    *,
    lane: str = "main",
    lease: float | None = None,
    reserve: Usage | None = None,
    tools: Mapping[str, ToolRule] | None = None,
) -> TurnT:
    """Admit a turn: the lane's next one, or the one with this `number`.

    `lease` keeps other attempts out for that many seconds. `reserve` holds budget for this one.
    `tools` gives the lane rules of its own from now on, which come before the run's.
    """
    note_guard_at_work()
    attempt = Attempt(new_id())
    fields: dict[str, Any] = {"id": attempt.id, "lane": lane}
    if number is not None:
        fields["number"] = checked_count("number", number, least=1)
    if lease is not None:
        fields["lease_ms"] = milliseconds("lease", lease)
    if reserve is not None:
        fields.update(reserve=amounts("reserve", reserve), hold_ms=fields.get("lease_ms", HOLD_MS))
    if tools is not None:
        fields["tools"] = stored.policy_field("tools", checked_policy(tools=tools).tools)

    is_held = lease is not None or reserve is not None

    def read(reply: Reply) -> TurnT:
        rules, numbered = read_rules(reply), number is not None
        context = LaneContext(
            self._dispatcher, self.id, self._keys, request.lane, reply["epoch"], rules, numbered
        )
        return self._turn_class(context, attempt, reply, fields.get("lease_ms"), is_held)

    request = self._request("begin", read, **fields)
    request.may_wait = not is_held
    restarted = restarted_lanes.get()
    if number is None and restarted is not None and (self.id, lane) not in restarted:
        with suppress(GuardUnavailable):  # `begin` raises it too, unless the guard allows an outage
            await steer(self, lane, new_context=True)
            restarted.add((self.id, lane))
    return await self._dispatcher.call(request)


async def charge(self: BaseRun[Any], usage: Usage, key: str | None = None, *, lane: str = "main") -> None:
    """Report spending by a worker that holds no `Turn`. Reports with the same `key` count once in the run."""
    note_guard_at_work()
    tally = Tally({"id": new_id()})
    tally.add(Expense.of(usage, key))
    fields, expenses = tally.report()
    request = self._request("spend", nothing, lane=lane, **fields)
    request.may_wait, request.acknowledge = True, partial(tally.acknowledge, expenses)
    await self._dispatcher.call(request)


async def hand_off(self: BaseRun[Any], number: int, *, lane: str = "main", delay: float = 0) -> None:
    """Record that the task for the turn after `number` is published, to run after `delay` seconds."""
    fields = {"lane": lane, "number": checked_count("number", number, least=1), **delay_field(delay)}
    await self._dispatcher.call(self._request("hand_off", nothing, **fields))


async def steer(self: BaseRun[Any], lane: str = "main", *, new_context: bool = False) -> None:
    """Record that a person has changed the lane's direction. Call it once the instruction is stored.

    `new_context`: another agent takes the lane over, which has not read what the last one did.
    """
    await self._change("steer", lane=lane, new_context=bool(new_context))


async def pause(self: BaseRun[Any], lane: str = "main") -> None:
    """Stop the run's clock until `resume`, or until each paused lane has begun a new turn or finished."""
    await self._change("pause", lane=lane)


async def resume(self: BaseRun[Any], lane: str | None = None) -> None:
    """End the pause of a lane, or of them all. A worker's next sweep publishes a task that was parked."""
    await wake(self, **({} if lane is None else {"lane": lane}))


async def wake(run: BaseRun[Any], **fields: Any) -> Reply:
    """End a pause, and make the run due for a sweep if it has tasks. Return the script's reply."""
    request: Request[Reply] = run._request("resume", lambda reply: reply, id=new_id(), **fields)

    async def resume_and_index() -> Reply:
        reply = await run._dispatcher.call(request)
        if "epoch" in reply:  # it has tasks
            await run._dispatcher.index.add(Entry(reply["epoch"], run.id), 0)
        return reply

    return await run._dispatcher.as_one_call(resume_and_index)


async def extend(self: BaseRun[Any], **limits: float | Decimal | timedelta | str | None) -> None:
    """Raise limits such as `max_tokens` to these values. A lower one is a `ValueError`, and none changes."""
    if unknown := limits.keys() - set(EXTENDABLE):
        raise TypeError(f"extend can't raise {min(unknown)}, only {', '.join(EXTENDABLE)}")
    given = {name: limits[name] for name in EXTENDABLE if limits.get(name) is not None}
    if not given:
        raise ValueError("extend needs a limit to raise, such as max_tokens")
    policy = checked_policy(**given)
    values, shown = stored.policy_fields(policy), policy.model_dump(mode="json")
    fields = {name: stored.POLICY_FIELDS[name] for name in given}
    raised = [
        {"name": name, "field": field, "value": int(values[field]), "shown": shown[name]}
        for name, field in fields.items()
    ]
    await self._change("extend", limits=raised)


async def stop(self: BaseRun[Any], note: str = "") -> Verdict:
    """End the run as `cancelled`, unless it has ended. Return the verdict that stands."""
    return await _declare(self, Outcome.CANCELLED, note)


async def fail(self: BaseRun[Any], note: str = "") -> Verdict:
    """End the run as `failed`, unless it has ended. Return the verdict that stands."""
    return await _declare(self, Outcome.FAILED, note)


async def _declare(run: BaseRun[Any], outcome: Outcome, note: str) -> Verdict:
    if not isinstance(note, str):
        raise TypeError(f"note must be a str, not {type(note).__name__}")
    # A stop is too urgent to refuse over its note.
    note = note[:NOTE_CHARACTERS].encode(errors="replace").decode()
    request = run._request("stop", lambda reply: stored.verdict(reply["state"]), outcome=outcome, note=note)
    return await run._dispatcher.call(request)


async def snapshot(self: BaseRun[Any]) -> Snapshot:
    """Read the run as it is now."""
    return (await summary(self)).snapshot()


async def summary(run: BaseRun[Any]) -> Summary:
    request = run._request("snapshot", partial(Summary, run.id))
    return await run._dispatcher.call(request)


async def events(self: BaseRun[Any]) -> list[Event]:
    """Read the run's latest 1,000 events, oldest first."""

    def read(reply: Reply) -> list[Event]:
        labels = from_json(reply["labels"])
        return [stored.event(record, self.id, labels) for record in from_json(reply["log"])]

    return await self._dispatcher.call(self._request("events", read))
