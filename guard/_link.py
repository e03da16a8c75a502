"""Carries a request to Redis and its answer back: one round trip, unless a replica must confirm a verdict."""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from redis.exceptions import ConnectionError, NoScriptError

from guard._errors import GuardUnavailable
from guard._keys import KeySpace
from guard._models import Event
from guard._protocol import Reply, Request, has_unconfirmed_verdict
from guard._redis.server import Server, Trip
from guard._scripts import script

T = TypeVar("T")
OnEvent = Callable[[Event], object]

log = logging.getLogger("guard")


class Link:
    def __init__(self, server: Server, prefix: str, on_event: OnEvent | None) -> None:
        if not (on_event is None or callable(on_event)):
            raise TypeError(f"on_event must be callable, not {type(on_event).__name__}")
        if inspect.iscoroutinefunction(on_event) and not server.is_async:
            raise TypeError("on_event is a coroutine function, which needs an AsyncGuard")
        self.server, self.keys, self._on_event = server, KeySpace(prefix), on_event

    async def call(self, request: Request[T]) -> T:
        try:
            return await self._deliver(request)
        except GuardUnavailable as error:
            error._resend = lambda: self.server.wire.run(self.call(request))
            raise

    async def close(self) -> None:
        await self.server.wire.close()

    async def _deliver(self, request: Request[T]) -> T:
        reply = await self.server.persist(partial(self._evaluate, request))
        while request.events:
            await self._announce(request.events.pop(0))
        return request.result(reply)

    async def _evaluate(self, request: Request[T], trip: Trip) -> Reply:
        key = request.keys[0]
        while True:
            try:
                [raw] = await trip.send(key, request.command())
            except NoScriptError:
                # EVAL caches the script as well, and needs only this server to be up.
                [raw] = await trip.send(key, request.command(with_source=True))
            reply = request.decode(raw)
            if not has_unconfirmed_verdict(reply):
                return reply
            # Asking again afterwards gets the verdict that was confirmed, even across a failover.
            await self._confirm(key, trip)

    async def _confirm(self, state_key: bytes, trip: Trip) -> None:
        wait_ms = max(1, round(200 * self.server.patience))
        mark = ("EVAL", script("confirm").source, 1, state_key)
        is_required, replicas = await trip.send(state_key, mark, ("WAIT", 1, wait_ms))
        if is_required and not replicas:
            raise ConnectionError("no replica has confirmed the verdict")
        await trip.send(state_key, ("HDEL", state_key, "verdict_unconfirmed"))

    async def _announce(self, event: Event) -> None:
        if self._on_event:
            try:
                pending = self._on_event(event)
                if self.server.is_async and inspect.isawaitable(pending):
                    await pending
            except Exception:
                log.exception("on_event failed for the %s event of run %r", event.kind, event.run_id)
