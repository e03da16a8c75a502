"""Let a few turns go ahead while Redis is away, under `on_unavailable="allow"`, and report them later."""

import asyncio
import logging
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock, Thread
from typing import Any, NoReturn
from weakref import WeakSet

from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.hooks import Hooks
from guard._errors import GuardError, GuardUnavailable, RunStopped
from guard._redis.transport import TimedCall, Transport
from guard._store import state as stored
from guard._store.requests import Reply, Request, unguarded_id

REMEMBERED_RUNS = 100_000

log = logging.getLogger("guard")


@dataclass(slots=True)
class _LastKnown:
    """What this process has heard of a run."""

    epoch: str | None = None
    verdict: stored.Fields | None = None
    stands_until: float = 0
    """After that the run will have expired, and its id may have been started anew."""
    no_turn_left: bool = False
    numbers: dict[str, int] = field(default_factory=dict)
    checkpoints: dict[str, str] = field(default_factory=dict)

    def note_epoch(self, epoch: str | None) -> None:
        if epoch and self.epoch not in (None, epoch):  # the id has been started anew
            self.verdict, self.no_turn_left, self.numbers, self.checkpoints = None, False, {}, {}
        self.epoch = epoch or self.epoch

    def note_state(self, state: stored.Fields) -> None:
        self.note_epoch(state.get("epoch"))
        if "verdict" in state:
            self.verdict = {name: state[name] for name in state if name.startswith("verdict")}
            seconds = 0 if "verdict_unconfirmed" in state else int(state.get("ttl_ms", 0)) / 1000
            self.stands_until = time.monotonic() + seconds

    def note_reply(self, request: Request[Any], reply: Reply) -> None:
        self.note_epoch(reply.get("epoch"))
        self.note_state(reply.get("state", {}))
        if reply["status"] == "budget_spent":
            self.no_turn_left = True
        elif reply["status"] == "turn":
            self.no_turn_left = "last" in reply
            self.numbers[request.lane] = max(reply["number"], self.numbers.get(request.lane, 0))
        checkpoint = reply.get("checkpoint", request.fields.get("checkpoint"))
        if checkpoint is not None:
            self.checkpoints[request.lane] = checkpoint


@dataclass(slots=True)
class _Backlog:
    """The calls that Redis has yet to hear, in order, each with the stand-in turn that it gave, if any."""

    calls: dict[Request[Any], Any] = field(default_factory=dict)
    turns: int = 0


class BufferingDispatcher(Dispatcher):
    """Keep the calls that Redis can't take, answer them in its place, and send them once it is back."""

    def __init__(
        self, transport: Transport, prefix: str, hooks: Hooks, worker: str | None, most_turns: int
    ) -> None:
        super().__init__(transport, prefix, hooks, worker)
        self._most_turns = most_turns
        self._known: OrderedDict[str, _LastKnown] = OrderedDict()
        self._backlogs: dict[str, _Backlog] = {}
        self._reporter: Thread | None = None
        self._lock = Lock()  # never held across I/O: two threads may send one call, as a resend is harmless
        _in_use.add(self)

    async def close(self) -> None:
        if not await self._report_all():
            log.error("Redis is still away, so the usage of unguarded turns is lost if this process ends")
        await super().close()

    async def _deliver[T](self, request: Request[T]) -> T:
        try:
            await self._report(request.run_id)
            return await self._send(request)
        except GuardUnavailable as error:
            with self._lock:
                return self._go_on_without(request, error)

    async def _send[T](self, request: Request[T]) -> T:
        sender = request.sender
        if sender and sender._refusal:
            # A turn that Redis would have refused is charged, and changes nothing else.
            id = unguarded_id(request.fields["id"], sender.number)
            request.rewrite("charge", number=sender.number, id=id)
            request.read = _raiser(sender._refusal)
        elif sender:
            request.rewrite(request.name, number=sender.number)
        return await super()._deliver(request)

    async def _evaluate[T](self, request: Request[T], call: TimedCall) -> Reply:
        try:
            return await super()._evaluate(request, call)
        finally:
            if request.reply and request.run_id:
                with self._lock:
                    self._last_known(request.run_id).note_reply(request, request.reply)

    def note_listed(self, run_id: str, state: stored.Fields) -> None:
        with self._lock:
            if "verdict" in state or run_id in self._known:
                self._last_known(run_id).note_state(state)

    def _last_known(self, run_id: str) -> _LastKnown:
        known = self._known.setdefault(run_id, _LastKnown())
        self._known.move_to_end(run_id)
        if len(self._known) > REMEMBERED_RUNS:
            self._known.popitem(last=False)
        return known

    def _go_on_without[T](self, request: Request[T], error: GuardUnavailable) -> T:
        known, begins_turn = self._last_known(request.run_id), request.name in ("begin", "next")
        if not request.may_wait:
            raise error
        backlog = self._backlogs.get(request.run_id, _Backlog())
        may_begin = backlog.turns < self._most_turns and not (known.no_turn_left or known.verdict)
        if request.name != "begin" or may_begin:  # all but a `begin` carry usage
            self._keep(request, backlog)
        if known.verdict and time.monotonic() < known.stands_until:
            raise RunStopped(request.run_id, stored.verdict(known.verdict)) from error
        awaits_verdict = request.name == "finish" and request.lane == "main"  # which only Redis gives
        if known.verdict or awaits_verdict or (begins_turn and not may_begin):
            raise error

        reply = self._stand_in(request, known) if begins_turn else {"status": "ok"}
        known.note_reply(request, reply)
        result = backlog.calls[request] = request.read(reply)
        if begins_turn:
            backlog.turns += 1
            log.warning("%r is unguarded (%d of %d): %s", result, backlog.turns, self._most_turns, error)
        return result

    @staticmethod
    def _stand_in(request: Request[Any], known: _LastKnown) -> Reply:
        number = known.numbers.get(request.lane, 0) + 1
        if request.name == "begin":
            number = request.fields.get("number", number)
        else:  # a turn from a token is later than any that this process knows
            following = request.fields["number"] + 1
            number = following if "numbered" in request.fields else max(number, following)
        turn = {"status": "turn", "unguarded": True, "number": number, "attempt": 1, "epoch": None}
        return {**turn, "checkpoint": known.checkpoints.get(request.lane)}

    def _keep(self, request: Request[Any], backlog: _Backlog) -> None:
        self._backlogs[request.run_id] = backlog
        backlog.calls.setdefault(request)
        if not (self._reporter and self._reporter.is_alive()):  # no thread survives a fork
            self._reporter = Thread(target=self._report_when_back, name="turnguard-backlog", daemon=True)
            self._reporter.start()

    def _report_when_back(self) -> None:
        """Keep trying to send the backlogs, as the process may make no further call on their runs."""
        while True:
            time.sleep(self.transport.time_limit / 2)
            asyncio.run(self._report_all())
            with self._lock:
                if not self._backlogs:
                    self._reporter = None
                    return

    async def _report_all(self) -> bool:
        for run_id in list(self._backlogs):
            try:
                await self._report(run_id)
            except GuardError:
                # One timeout is enough. The run goes last, in case only its own shard is away.
                with self._lock:
                    if run_id in self._backlogs:
                        self._backlogs[run_id] = self._backlogs.pop(run_id)
                break
        return not self._backlogs

    async def _report(self, run_id: str) -> None:
        while backlog := self._backlogs.get(run_id):
            with self._lock:
                if not backlog.calls:
                    if self._backlogs.get(run_id) is backlog:
                        del self._backlogs[run_id]
                        log.warning("Redis is back, and has the unguarded calls of run %r", run_id)
                    continue
                request = next(iter(backlog.calls))
            admitted = refusal = None
            try:
                admitted = await self._send(request)
            except (GuardError, ValueError) as error:
                # A refusal is an answer: any usage is counted, and the run's next call hears of a verdict.
                if type(error) in (GuardUnavailable, GuardError):
                    raise
                refusal = error
            with self._lock:
                # Only the first answer counts: another thread's resend may have met a later verdict.
                if stand_in := backlog.calls.pop(request, None):
                    stand_in._settle(admitted, refusal)


_in_use: WeakSet[BufferingDispatcher] = WeakSet()


def _replace_locks() -> None:
    """Give a forked child its own locks, as a thread that it lacks may hold its parent's."""
    for dispatcher in _in_use:
        dispatcher._lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)


def _raiser(refusal: Exception) -> Callable[[Reply], NoReturn]:
    def read(reply: Reply) -> NoReturn:
        raise refusal

    return read
