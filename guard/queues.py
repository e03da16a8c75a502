"""Let a task queue drive lanes and lose none. The Celery integration is built on this.

`turn.pause` parks a task's lane, and returns false if a resume has arrived during the turn.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from guard._client import run as runs
from guard._client.blocking import Guard, Run
from guard._client.delivery.index import Entry
from guard._client.fleet.sweeping import CLAIM_MS, Message, Sweep
from guard._client.turn import milliseconds
from guard._completion import complete
from guard._store.requests import Reply, new_id
from guard.limits import ID_BYTES, PAYLOAD_BYTES, checked_text

__all__ = ["Message", "register", "restarted", "resume", "sweep", "take_sweep"]


def register(
    run: Run, lane: str, task: str, payload: str | None, resend_after: float | None
) -> Message | None:
    """Store the task that drives a lane, in place of any other, and return the message to publish now.

    That is `None` if the lane is finished or parked. A sweep publishes the lane again whenever it has been
    silent for `resend_after` seconds.
    """
    fields: dict[str, object] = {"task": checked_text("task", task, ID_BYTES)}
    if resend_after is not None:
        fields["resend_ms"] = resend_ms = milliseconds("resend_after", resend_after)
        if payload is not None:
            fields["payload"] = checked_text("payload", payload, PAYLOAD_BYTES, may_be_empty=True)
    request = run._request("register", lambda reply: reply, lane=lane, **fields)

    async def store_and_index() -> Message | None:
        reply = await run._dispatcher.call(request)
        if resend_after is not None:
            await run._dispatcher.index.add(Entry(reply["epoch"], run.id), resend_ms)
        return _message(run, reply)

    return complete(run._dispatcher.as_one_call(store_and_index))


def resume(run: Run, lane: str) -> Message | None:
    """Do as `run.resume(lane)`, and return the message of a woken lane for the caller to publish."""
    return _message(run, complete(runs.wake(run, lane=lane, publishes=True)))


def sweep(
    guard: Guard,
    tasks: Collection[str],
    publish: Callable[[Message], object],
    *,
    most_runs: int | None = None,
    claim: float = CLAIM_MS / 1000,
) -> list[str]:
    """Do as `guard.sweep()`, and give `publish` a message for each silent or woken lane of these tasks.

    If the sweep is cut short, the runs that it has taken are due again after `claim` seconds.
    """
    return complete(Sweep(guard._dispatcher, tasks, publish).run(most_runs, milliseconds("claim", claim)))


def take_sweep(guard: Guard, name: str, seconds: float) -> bool:
    """Return true to one caller in the fleet every `seconds`, for each `name`."""
    dispatcher, for_ms = guard._dispatcher, milliseconds("seconds", seconds)
    key = dispatcher.keys.sweeper(checked_text("name", name, ID_BYTES))
    return bool(complete(dispatcher.ask("mark", [key], id=new_id(), for_ms=for_ms))["is_ours"])


@contextmanager
def restarted() -> Iterator[None]:
    """Mark work that starts over, so that the first unnumbered `begin` of each lane starts a new context."""
    token = runs.restarted_lanes.set(set())
    try:
        yield
    finally:
        runs.restarted_lanes.reset(token)


def _message(run: Run, reply: Reply) -> Message | None:
    return Message(run.id, reply["epoch"], **reply["message"]) if "message" in reply else None
