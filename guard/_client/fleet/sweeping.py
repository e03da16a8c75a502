"""Look at the runs that are due: end those past their time, and find lanes whose message was lost."""

import logging
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.index import Entry
from guard._client.run import BaseRun
from guard._errors import GuardError, GuardUnavailable, RunNotFound
from guard._store.requests import Reply, new_id

_BATCH = 100
CLAIM_MS = 30_000

log = logging.getLogger("guard")


@dataclass(frozen=True, slots=True)
class Message:
    """A turn that a task queue is to publish, with the `payload` that was stored for its lane."""

    run_id: str
    epoch: str
    lane: str
    number: int
    task: str
    payload: str | None = None

    def __repr__(self) -> str:  # a payload may hold secrets
        return f"<message for turn {self.number} in lane {self.lane!r} of run {self.run_id!r}>"


class Sweep:
    """One pass over the index. Any number may run at once, as each claims its runs."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        tasks: Collection[str] = (),
        publish: Callable[[Message], object] = lambda message: None,
    ) -> None:
        self._dispatcher, self._tasks, self._publish = dispatcher, dict.fromkeys(tasks, True), publish
        self._swept: list[str] = []
        self._silent_servers: set[object] = set()

    async def run(self, most_runs: int | None = None, claim_ms: int = CLAIM_MS) -> list[str]:
        """Return the ids of the runs that this sweep gave their verdict."""
        index, claim, left = self._dispatcher.index, None, most_runs or sys.maxsize
        while left and (claim := await index.claim(min(left, _BATCH), claim_ms, claim)).entries:
            await index.release(claim, await self._visit_all(claim.entries))
            left -= len(claim.entries)
        return self._swept

    async def _visit_all(self, entries: list[Entry]) -> dict[Entry, int | None]:
        """Return when each run is due again. One that fails is left out, so its claim lapses."""
        due_in_ms = {}
        for entry in entries:
            run = BaseRun[Any](self._dispatcher, entry.run_id, entry.epoch)
            server = self._dispatcher.transport.topology.known(run._keys[0])
            try:
                if server is None or server not in self._silent_servers:  # one timeout for each is enough
                    due_in_ms[entry] = await self._visit(run, entry.epoch)
            except RunNotFound:
                due_in_ms[entry] = None
            except GuardError as error:
                log.warning("%r was not swept: %s", run, error)
                if isinstance(error, GuardUnavailable):
                    self._silent_servers.add(server)
        return due_in_ms

    async def _visit(self, run: BaseRun[Any], epoch: str) -> int | None:
        more: dict[str, int] = {}
        while True:
            fields = {"id": new_id(), "is_sweep": True, "tasks": self._tasks, **more}
            reply: Reply = await self._dispatcher.call(run._request("sweep", lambda reply: reply, **fields))
            if "swept" in reply:
                self._swept.append(run.id)
            for message in reply.get("messages", ()):
                self._hand_over(Message(run.id, epoch, **message))
            if "by_ms" not in reply:
                return reply.get("due_in_ms", 0 if "owed" in reply else None)
            more = {"by_ms": reply["by_ms"]}

    def _hand_over(self, message: Message) -> None:
        try:
            self._publish(message)
        except Exception:
            log.exception("%r was not published; a later sweep tries again", message)
