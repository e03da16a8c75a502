"""Handle one delivery of a turn's message.

It begins the turn under a lease, runs the body, ends the turn, publishes the next one and records that. A
message is acknowledged only once the lane is over or parked, or another message carries it on.
"""

import logging
from asyncio import CancelledError
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from billiard.process import current_process
from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded, WorkerShutdown, WorkerTerminate
from kombu.exceptions import OperationalError

from guard import (
    BudgetSpent,
    GuardError,
    GuardUnavailable,
    LaneStopped,
    Run,
    RunNotFound,
    RunStopped,
    ToolResult,
    Turn,
    TurnBusy,
    TurnDone,
    Usage,
)
from guard._loop.endings import End, Finish, Pause
from guard.integrations.celery._lane_task import LaneTask
from guard.integrations.celery._publishing import seconds_until
from guard.integrations.celery._retrying import retry_on
from guard.integrations.celery._stored import STORED, TooLarge
from guard.limits import CHECKPOINT_BYTES, LEASE_SECONDS, check_seconds, checked_text

# A busy turn is often free long before its lease would lapse.
BUSY_SECONDS = 0.1, 2.0
FAULT_SECONDS = 5.0
LONGEST_POSTPONEMENT = 60.0

log = logging.getLogger("guard.celery")


@dataclass(slots=True)
class Delivery:
    task: LaneTask
    run: Run
    epoch: str
    lane: str
    number: int
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def handle(self) -> None:
        try:
            self._carry_on()
        except RunStopped, LaneStopped, RunNotFound:
            raise
        except TurnBusy as busy:
            soonest, latest = BUSY_SECONDS
            self._postpone(min(max(busy.retry_after, soonest), latest), busy, logging.INFO)
        except (GuardError, SoftTimeLimitExceeded) as fault:
            # Even a wrong password can be mended, and the run goes on from there.
            self._postpone(FAULT_SECONDS, fault)
        except BaseException as error:
            if isinstance(error, Exception) or _ends_the_process(error):
                raise
            # Celery would drop the message, or never settle it.
            raise Reject(repr(error), requeue=True) from error

    def _carry_on(self) -> None:
        is_stored = (self.task.request.headers or {}).get(STORED)
        if not is_stored:
            try:
                self._store()
            except TooLarge as error:
                log.warning("the arguments of a message of %r are not stored: %s", self.run, error)
        try:
            ending = self._attempt(self._begin())
        except TurnDone as done:
            # Whoever sent an unmarked message may know that the one which was handed off is lost.
            if not (done.finished or done.paused or (done.handed_off and is_stored)):
                self._hand_off()
        except BudgetSpent as spent:
            self._wait_for_budget(spent)
        else:
            if isinstance(ending, End):
                self._hand_off(ending.delay)

    def _store(self) -> None:
        self._resend_in_outage(partial(self.task.store, self.run, self.lane, self.args, self.kwargs))

    def _wait_for_budget(self, spent: BudgetSpent) -> None:
        """Let the message go. The refusal has parked the lane, and a sweep wakes it once there is room."""
        try:
            self._store()  # the lane may have begun unstored
        except ValueError:  # only the message can hold its arguments
            self._postpone(LONGEST_POSTPONEMENT, spent)
        log.info("turn %d of %r waits: %s", self.number, self.run, spent)

    def _begin(self) -> Turn:
        try:
            return self.run.begin(
                self.number, lane=self.lane, lease=self.task.lease, reserve=self.task.reserve
            )
        except GuardUnavailable as error:
            # It may have been applied, and a new `begin` would have to wait for its lease to lapse.
            turn: Turn = self._resend_in_outage(error.retry)
        self._resend_in_outage(turn.renew)  # the lease may have gone to another attempt meanwhile
        return turn

    def _attempt(self, turn: Turn) -> End | Pause | Finish:
        try:
            with self.task.renewer.holding(turn):
                return self._report(turn, self.task.run(turn, *self.args, **self.kwargs))
        except Exception as error:
            self._settle(turn, error)
            raise
        except CancelledError as error:  # a failure like any other, which Celery would not take for one
            self._settle(turn, error)
            raise RuntimeError(f"the body of task {self.task.name} was cancelled") from error
        except BaseException as error:
            if not _ends_the_process(error):
                with suppress(GuardError):  # or else the lease lapses
                    turn.release()
            raise

    def _report(self, turn: Turn, ending: object) -> End | Pause | Finish:
        """Close the turn. A `Pause` that a resume has overtaken is returned as an `End`."""
        if not isinstance(ending, End | Pause | Finish):
            wrong = type(ending).__name__
            raise TypeError(f"task {self.task.name} must return End, Pause or Finish, not {wrong}")
        try:
            self._prepare(ending)
            results = [] if isinstance(ending, Finish) else list(ending.results)  # they may be resent
        except Exception:
            if isinstance(ending.usage, Usage):  # its model call has been billed all the same
                _charge(turn, ending.usage)
            raise
        report: dict[str, Any] = {"usage": ending.usage, "checkpoint": ending.checkpoint}
        # Given an iterator, the turn keeps the usage for its next call even if it refuses the results.
        match ending:
            case End():
                results[:1] = [_with_delay(first, ending.delay) for first in results[:1]]
                self._close(lambda: turn.end(iter(results), **report))
            case Finish():
                self._close(lambda: turn.finish(text=ending.text, **report))
            case Pause():
                if not self._close(lambda: turn.pause(iter(results), **report)):
                    return End()
        return ending

    def _prepare(self, ending: End | Pause | Finish) -> None:
        if ending.checkpoint is not None:
            checked_text("checkpoint", ending.checkpoint, CHECKPOINT_BYTES, may_be_empty=True)
        if isinstance(ending, End):
            check_seconds("delay", ending.delay, may_be_zero=True)
        if isinstance(ending, Finish) and not isinstance(ending.text, str | None):
            raise TypeError(f"text must be a str, not {type(ending.text).__name__}")
        if isinstance(ending, Pause):
            if self.task.resend_after is None:
                raise ValueError(f"task {self.task.name} cannot pause: resend_after=None stores no arguments")
            self._store()  # no message will be left to hold them, and the lane may have begun unstored

    def _close[T](self, close: Callable[[], T]) -> T:
        try:
            return self._resend_in_outage(close)
        except SoftTimeLimitExceeded:  # the body kept to its time; it is Redis that is slow
            return self._resend_in_outage(close)

    def _settle(self, turn: Turn, error: BaseException) -> None:
        """Close an attempt that raised. Each call also carries any usage that Redis has not confirmed."""
        try:
            self._release_or_fail(turn, error)
        except GuardUnavailable:
            self.task.renewer.release_later(turn)
            raise

    def _release_or_fail(self, turn: Turn, error: BaseException) -> None:
        if isinstance(error, Retry | Reject) and getattr(error, "requeue", True):
            if isinstance(error, Retry) or isinstance(error.__cause__, Reject):  # a retry, published or not
                _charge(turn, retries=1)
            countdown = seconds_until(self.task.app, error.when) if isinstance(error, Retry) else 0
            self._resend_in_outage(partial(turn.release, delay=min(countdown, LEASE_SECONDS)))
        elif isinstance(error, (OperationalError, *self.task.passing_errors)):
            countdown = min(turn.attempt**2, LONGEST_POSTPONEMENT)
            self._resend_in_outage(partial(turn.release, delay=countdown))
            self._postpone(countdown, error)
        else:
            self._resend_in_outage(partial(self._fail, turn, error))

    def _fail(self, turn: Turn, error: BaseException) -> None:
        turn.renew()  # raises if the run has its verdict, or the turn is no longer this attempt's to fail
        self.run.fail(type(error).__name__)  # an error's message may hold secrets

    def _hand_off(self, delay: float = 0) -> None:
        following = self.run.id, self.epoch, self.lane, self.number + 1
        self._publish(partial(self.task.publish_turn, following, self.args, self.kwargs, countdown=delay))
        record = partial(self.run.hand_off, self.number, lane=self.lane, delay=delay)
        with suppress(GuardError):  # the record spares a duplicate, and keeps the sweep from cutting a delay
            if delay:
                self._resend_in_outage(record)
            else:
                record()

    def _postpone(self, seconds: float, cause: BaseException, level: int = logging.WARNING) -> NoReturn:
        """Publish this message again for later. Unlike `Task.retry`, this counts no retry."""
        log.log(level, "turn %d of %r is put off for %g s: %r", self.number, self.run, seconds, cause)
        self._publish(self.task.signature_from_request(countdown=seconds).apply_async)
        raise Ignore

    def _publish(self, send: Callable[[], object]) -> None:
        try:
            retry_on(send, Exception, self.task.patience)
        except Exception as error:
            raise Reject(error, requeue=True) from error

    def _resend_in_outage[T](self, call: Callable[[], T]) -> T:
        return retry_on(call, GuardUnavailable, self.task.patience)


def _with_delay(result: ToolResult, delay: float) -> ToolResult:
    """Count the wait for the next turn as part of a call, as if its tool had slept."""
    if not (delay and isinstance(result, ToolResult)):  # the turn refuses anything else
        return result
    return replace(result, seconds=min((result.seconds or 0) + delay, LEASE_SECONDS))


def _ends_the_process(error: BaseException) -> bool:
    """Say whether the worker or its prefork child is exiting. Celery requeues the message then."""
    is_child = hasattr(current_process(), "index")  # its place in the pool
    exits = (SystemExit, KeyboardInterrupt) if is_child else (WorkerShutdown, WorkerTerminate)
    return isinstance(error, exits)


def _charge(turn: Turn, usage: Usage | None = None, retries: int = 0) -> None:
    with suppress(GuardUnavailable):  # repeating it would charge twice; the turn's next call carries it
        turn.charge(usage, retries=retries)
