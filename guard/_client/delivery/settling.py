"""Bring a script what it lacks to judge shared budgets: calendars, and on a cluster the counters' answer."""

import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from guard._client.delivery.index import Entry, Index
from guard._errors import GuardError
from guard._store import counters
from guard._store.keys import KeySpace
from guard._store.requests import Ask, Reply, Request, new_id, nothing

_REMEMBERED_RUNS = 10_000
_LATE_CHARGE_MS = 5000
_ABOUT_THE_CALL = ("lane", "whole_run", "number", "epoch", "worker", "wants_events")

log = logging.getLogger("guard")


class Settler:
    """Take what a run owes to the counters' shard. lua/lib/records/journal.lua is its other half."""

    def __init__(self, ask: Ask, keys: KeySpace, index: Index) -> None:
        self._ask, self._keys, self._index = ask, keys, index
        self._posted: OrderedDict[str, dict[str, Any]] = OrderedDict()

    def prepare(self, request: Request[Any], answer: object = None) -> None:
        """Tell the run what has been posted since, which keeps its journal short at no cost.

        What an earlier try of the request has brought is dropped, as it may be long out of date.
        """
        request.amend(sharded=True, posted=self._posted.get(request.run_id), answer=answer, has_entry=None)

    async def complete(
        self, request: Request[Any], reply: Reply, send: Callable[[Request[Any]], Awaitable[Reply]]
    ) -> Reply:
        """Send the request again with whatever its reply asks for, and return the last reply.

        That still has `owed` if the counters could not be reached, and the call did not depend on them.
        """
        late_entry = None
        warnings: list[Any] = []
        while True:
            if reply["status"] == "needs_calendars":
                request.amend(calendars=counters.calendars(reply["plan"], reply["now_ms"]))
            elif reply["status"] == "needs_entry":  # the run has left the index, and is about to owe again
                late_entry = Entry(reply["epoch"], request.run_id, new_id())
                await self._index.add(late_entry, _LATE_CHARGE_MS)
                request.amend(has_entry=True)
            elif "owed" not in reply or not await self._settle(request, reply, warnings):
                break
            reply = await send(request)
        if late_entry and "owed" not in reply:
            await self._index.remove(late_entry)
        if warnings or reply.pop("needs_trim", False):
            await self._tell_run(request, warnings, send)
        return reply

    async def _settle(self, request: Request[Any], reply: Reply, warnings: list[Any]) -> bool:
        """Post the reply's bill, and return whether the run must hear the answer."""
        owed, keys = reply["owed"], [self._keys.record(request.run_id), self._keys.absent]
        try:
            settled = await self._ask("settle", keys, bill=owed["bill"])
        except GuardError as error:
            if reply["status"] in ("needs_answer", "turn"):
                raise
            log.warning(
                "run %r owes its shared budgets until its next call or a sweep: %s", request.run_id, error
            )
            return False
        del reply["owed"]
        warnings += settled.get("warnings", ())
        self._posted[request.run_id] = {"epoch": owed["epoch"], "serial": settled["posted"]}
        if len(self._posted) > _REMEMBERED_RUNS:
            with suppress(KeyError):
                self._posted.popitem(last=False)
        if settled.get("answer") or reply["status"] == "needs_answer":
            self.prepare(request, settled["answer"] or {})
            return True
        reply["needs_trim"] = owed["needs_trim"]
        return False

    async def _tell_run(
        self, request: Request[Any], warnings: list[Any], send: Callable[[Request[Any]], Awaitable[Reply]]
    ) -> None:
        """Have the run trim its journal, and record the warnings that the counters gave."""
        about = {name: request.fields[name] for name in _ABOUT_THE_CALL if name in request.fields}
        fields = about | {"is_sweep": True} | ({"warnings": warnings} if warnings else {})
        trim = Request("settled", request.run_id, request.keys, fields, nothing)
        self.prepare(trim)
        with suppress(GuardError):  # the call itself has been applied
            await send(trim)
        request.events += trim.events
