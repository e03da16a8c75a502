"""Carries a request to Redis and its answer back: one round trip, unless a replica must confirm a verdict."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from redis.exceptions import NoScriptError

from guard import _state
from guard._errors import GuardUnavailable
from guard._keys import KeySpace
from guard._models import Event, EventKind
from guard._protocol import Reply, Request, has_unconfirmed_verdict, this_process
from guard._redis.faults import Setback
from guard._redis.server import Server, Trip
from guard._scripts import script
from guard.limits import ID_BYTES, checked_text

T = TypeVar("T")
Hook = Callable[[Event], object]
OnEvent = Hook | Sequence[Hook]

log = logging.getLogger("guard")


class Link:
    def __init__(self, server: Server, prefix: str, on_event: OnEvent | None, worker: str | None) -> None:
        self.server, self.keys = server, KeySpace(prefix)
        self.worker = None if worker is None else checked_text("worker", worker, ID_BYTES)
        self._hooks = list(on_event) if isinstance(on_event, Sequence) else [on_event] if on_event else []
        for hook in self._hooks:
            if not callable(hook):
                raise TypeError(f"on_event must be callable, not {type(hook).__name__}")
            if inspect.iscoroutinefunction(hook) and not server.is_async:
                raise TypeError("on_event is a coroutine function, which needs an AsyncGuard")

    def sign(self, fields: dict[str, Any], epoch: str | None) -> None:
        """Say who makes a request, and for which run of its id."""
        fields["worker"] = self.worker or this_process()
        if epoch:
            fields["epoch"] = epoch

    async def call(self, request: Request[T]) -> T:
        try:
            return await self._deliver(request)
        except GuardUnavailable as error:
            error._resend = lambda: self.server.wire.run(self.call(request))
            raise

    async def close(self) -> None:
        await self.server.wire.close()

    def hear(self, run_id: str, state: _state.Fields) -> None:
        """A run has been read in passing."""

    async def _deliver(self, request: Request[T]) -> T:
        reply = await self.server.persist(partial(self._evaluate, request))
        while request.events:
            if not _is_undone(event := request.events.pop(0), reply):
                await self._announce(event)
        return request.result(reply)

    async def _evaluate(self, request: Request[T], trip: Trip) -> Reply:
        key = request.keys[0]
        while True:
            try:
                raw = await trip.send(key, request.command())
            except NoScriptError:
                # EVAL caches the script as well, and needs only this server to be up.
                raw = await trip.send(key, request.command(with_source=True))
            reply = request.decode(raw)
            if not has_unconfirmed_verdict(reply):
                return reply
            # Asking again afterwards gets the verdict that was confirmed, even across a failover.
            await self._confirm(key, trip)

    async def _confirm(self, state_key: bytes, trip: Trip) -> None:
        primary, expected = await self.server.topology.replicas(state_key, trip.ask)
        confirm = ("EVAL", script("confirm", is_transition=False).source, 1, state_key)
        unconfirmed = await trip.ask(primary, confirm)
        if unconfirmed and (needed := max(expected, unconfirmed[1])):
            wait = ("WAIT", needed, max(1, round(200 * self.server.patience)))
            unconfirmed, confirmations = await trip.exchange(primary, (confirm, wait))
            if unconfirmed and confirmations < needed:
                raise Setback(f"has a verdict that only {confirmations} of {needed} replicas have confirmed")
        if unconfirmed:
            await trip.ask(primary, (*confirm, unconfirmed[0]))

    async def _announce(self, event: Event) -> None:
        for hook in self._hooks:
            try:
                pending = hook(event)
                if self.server.is_async and inspect.isawaitable(pending):
                    await pending
            except Exception:
                log.exception("on_event failed for the %s event of run %r", event.kind, event.run_id)


def _is_undone(event: Event, reply: Reply) -> bool:
    """Whether an earlier try brought this event for a verdict that a failover has since lost."""
    if event.kind != EventKind.TERMINATED:
        return False
    state = reply.get("state", {})
    return "verdict" not in state or _state.verdict(state).at != event.at
