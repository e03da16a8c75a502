"""Wait for replicas to confirm a verdict, as far as the server allows, before any caller is told it."""

from collections.abc import Awaitable

from redis.exceptions import ResponseError

from guard._redis.connections import Command, Node
from guard._redis.faults import TransientFault, is_refusal
from guard._redis.transport import TimedCall
from guard._store.scripts import script

_WAITS_IN_A_CALL = 5  # so that a failover is noticed in time
_BLIND_WAIT_MS = 100  # ample for a healthy replica, and what each verdict loses if there is none


async def confirm_verdict(state_key: bytes, call: TimedCall) -> None:
    """Wait for the replicas to have a run's verdict, and then clear its unconfirmed mark."""
    primary, expected = await call.transport.topology.replicas(state_key, call.ask)
    needed = expected or await _online_replicas(primary, call)
    mark: Command = ("EVAL", script("confirm").source, 1, state_key)
    wait_ms = max(1, round(1000 * call.transport.time_limit / _WAITS_IN_A_CALL))
    wait = ("WAIT", 1, min(wait_ms, _BLIND_WAIT_MS)) if needed is None else ("WAIT", needed, wait_ms)

    if needed != 0 and (replies := await _unless_refused(call.exchange(primary, (mark, wait)))):
        verdict_name, confirmations = replies
        if verdict_name and needed and confirmations < needed:
            raise TransientFault(
                f"has a verdict that only {confirmations} of {needed} replicas have confirmed"
            )
    else:
        verdict_name = await call.ask(primary, mark)
    if verdict_name:
        await call.ask(primary, (*mark, verdict_name))


async def _online_replicas(primary: Node, call: TimedCall) -> int | None:
    """Return 1 if the primary has a replica online, 0 if not, and `None` if it will not say."""
    info = await _unless_refused(call.ask(primary, ("INFO", "replication")))
    return None if info is None else int(b"state=online" in info)


async def _unless_refused[T](reply: Awaitable[T]) -> T | None:
    """Return the reply, or `None` if the server lacks the command or keeps it from this user."""
    try:
        return await reply
    except ResponseError as error:
        if is_refusal(error):
            return None
        raise
