"""Carry a request to Redis and its answer back: one round trip, unless a replica must confirm a verdict."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from redis.exceptions import NoScriptError, ResponseError

from guard._client.delivery.confirming import confirm_verdict
from guard._client.delivery.hooks import Hooks
from guard._client.delivery.index import Entry, Index
from guard._client.delivery.settling import Settler
from guard._errors import GuardUnavailable
from guard._models.records import Event, EventKind
from guard._redis.transport import TimedCall, Transport
from guard._store import state as stored
from guard._store.keys import KeySpace
from guard._store.requests import Reply, Request, has_unconfirmed_verdict, nothing, this_process
from guard.limits import ID_BYTES, checked_text


class Dispatcher:
    """Send a guard's requests, and give their events to its hooks."""

    def __init__(self, transport: Transport, prefix: str, hooks: Hooks, worker: str | None) -> None:
        self.transport, self.keys = transport, KeySpace(prefix)
        self.worker = None if worker is None else checked_text("worker", worker, ID_BYTES)
        self.index, self._hooks = Index(self.ask, self.keys), hooks
        self._settler = Settler(self.ask, self.keys, self.index)

    def sign(self, fields: dict[str, Any], epoch: str | None) -> None:
        """Add to a request who makes it, and the epoch of the run that it means."""
        fields["worker"] = self.worker or this_process()
        if epoch:
            fields["epoch"] = epoch
        if self._hooks.on_event:
            fields["wants_events"] = True
        if self._hooks.on_charge:
            fields["wants_labels"] = True

    def call[T](self, request: Request[T]) -> Coroutine[Any, Any, T]:
        return self.as_one_call(partial(self._deliver, request))

    async def as_one_call[T](self, calls: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Make calls that are safe to repeat together, so that `error.retry()` repeats them all."""
        try:
            return await calls()
        except GuardUnavailable as error:
            error._resend = lambda: self.transport.connections.run(self.as_one_call(calls))
            raise

    async def ask(self, name: str, keys: Sequence[bytes], **fields: Any) -> Reply:
        """Call a script on the fleet's own keys, such as the index, and return its reply as it is."""
        self.sign(fields, None)
        request = Request(name, "", tuple(keys), fields, nothing)
        return await self._exchange(request)

    async def close(self) -> None:
        await self.transport.connections.close()

    def note_listed(self, run_id: str, state: stored.Fields) -> None:
        """Take note of a run that a listing has read. Only a dispatcher that rides out outages needs to."""

    async def _deliver[T](self, request: Request[T]) -> T:
        if self.transport.topology.has_slots:
            self._settler.prepare(request)
        reply = await self._exchange(request)
        if "owed" in reply or reply["status"].startswith("needs_"):
            reply = await self._settler.complete(request, reply, self._exchange)
        if request.acknowledge and reply["status"] not in ("not_found", "newer_format"):
            expenses = request.acknowledge()
            if self._hooks.on_charge:
                await self._hooks.announce_charges(request, reply, expenses)
        while request.events:
            if not _is_undone(event := request.events.pop(0), reply):
                await self._hooks.announce_event(event)
                if event.kind == EventKind.TERMINATED and "owed" not in reply:
                    await self.index.remove(Entry(reply["state"]["epoch"], request.run_id))
        return request.result(reply)

    def _exchange(self, request: Request[Any]) -> Awaitable[Reply]:
        return self.transport.retrying(partial(self._evaluate, request))

    async def _evaluate[T](self, request: Request[T], call: TimedCall) -> Reply:
        key, with_source = request.keys[0], False
        while True:
            try:
                reply = request.decode(await call.send(key, request.command(with_source=with_source)))
            except NoScriptError:
                with_source = True  # EVAL caches the script as well, and needs only this server to be up
                continue
            except ResponseError as error:
                error.args = (request.script.located(str(error)),)
                raise
            if not has_unconfirmed_verdict(reply):
                return reply
            # Asking again afterwards gets the verdict that was confirmed, even across a failover.
            await confirm_verdict(key, call)


def _is_undone(event: Event, reply: Reply) -> bool:
    """Tell whether an earlier try brought this event for a verdict that a failover has since lost."""
    if event.kind != EventKind.TERMINATED:
        return False
    state = reply.get("state", {})
    return "verdict" not in state or stored.verdict(state).at != event.at
