"""Handles one delivery of a turn's message.

It begins the turn under a lease, runs the body, ends the turn, publishes the next one and records that. A
message is acknowledged only once the lane is over, or another message carries it on.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded
from kombu.exceptions import OperationalError

from guard import GuardError, GuardUnavailable, Run, RunNotFound, RunStopped, Turn, TurnBusy, TurnDone, Usage
from guard.integrations.celery._endings import End, Finish
from guard.integrations.celery._options import TaskWithOptions
from guard.integrations.celery._retrying import retry_on
from guard.limits import CHECKPOINT_BYTES, check_seconds, checked_text

RESENT = "turnguard_resent"
"""This header marks a message that stands in for a lost one, and so trusts no recorded hand-off."""

# A busy turn is often free long before its lease would lapse.
BUSY_SECONDS = 0.1, 2.0
FAULT_SECONDS = 5.0
LONGEST_POSTPONEMENT = 60.0

log = logging.getLogger("guard.celery")


@dataclass(slots=True)
class Delivery:
    task: TaskWithOptions
    run: Run
    epoch: str
    lane: str
    number: int
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def handle(self) -> None:
        try:
            self._carry_on()
        except RunStopped, RunNotFound:
            raise
        except TurnBusy as busy:
            soonest, latest = BUSY_SECONDS
            self._postpone(min(max(busy.retry_after, soonest), latest), busy, logging.INFO)
        except (GuardError, SoftTimeLimitExceeded) as fault:
            # Even a wrong password can be mended, and the run goes on from there.
            self._postpone(FAULT_SECONDS, fault)

    def _carry_on(self) -> None:
        try:
            ending = self._attempt(self._begin())
        except TurnDone as done:
            if not done.finished and (not done.handed_off or (self.task.request.headers or {}).get(RESENT)):
                self._hand_off()
        else:
            if isinstance(ending, End):
                self._hand_off(ending.delay)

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

    def _attempt(self, turn: Turn) -> End | Finish:
        try:
            with self.task.renewer.holding(turn):
                ending: End | Finish = self.task.run(turn, *self.args, **self.kwargs)
                self._report(turn, ending)
        except Exception as error:
            self._settle(turn, error)
            raise
        return ending

    def _report(self, turn: Turn, ending: object) -> None:
        if not isinstance(ending, End | Finish):
            raise TypeError(f"task {self.task.name} must return End or Finish, not {type(ending).__name__}")
        try:
            if ending.checkpoint is not None:
                checked_text("checkpoint", ending.checkpoint, CHECKPOINT_BYTES, may_be_empty=True)
            if isinstance(ending, End):
                check_seconds("delay", ending.delay, may_be_zero=True)
                results = list(ending.results)  # a generator would be empty in a resend
        except Exception:
            if isinstance(ending.usage, Usage):  # its model call has been billed all the same
                _charge(turn, ending.usage)
            raise
        report: dict[str, Any] = {"usage": ending.usage, "checkpoint": ending.checkpoint}
        # Given an iterator, the turn keeps the usage for its next call even if it refuses the results.
        self._close(
            lambda: turn.end(iter(results), **report) if isinstance(ending, End) else turn.finish(**report)
        )

    def _close(self, close: Callable[[], object]) -> None:
        try:
            self._resend_in_outage(close)
        except SoftTimeLimitExceeded:  # the body kept to its time; it is Redis that is slow
            self._resend_in_outage(close)

    def _settle(self, turn: Turn, error: Exception) -> None:
        """Close an attempt that raised. Each call also carries any usage that Redis has not confirmed."""
        if isinstance(error, Retry | Reject) and getattr(error, "requeue", True):
            if isinstance(error, Retry) or isinstance(error.__cause__, Reject):  # a retry, published or not
                _charge(turn, retries=1)
            self._resend_in_outage(turn.release)
        elif isinstance(error, (OperationalError, *self.task.postpone_for)):
            self._resend_in_outage(turn.release)
            self._postpone(min(turn.attempt**2, LONGEST_POSTPONEMENT), error)
        else:
            self._resend_in_outage(partial(self._fail, turn, error))

    def _fail(self, turn: Turn, error: Exception) -> None:
        turn.renew()  # raises if the run has its verdict, or the turn is no longer this attempt's to fail
        self.run.fail(type(error).__name__)  # an error's message may hold secrets

    def _hand_off(self, delay: float = 0) -> None:
        following = (self.run.id, self.epoch, self.lane, self.number + 1, *self.args)
        self._publish(lambda: self.task.apply_async(following, self.kwargs, countdown=delay))
        with suppress(GuardError):  # the record only spares a duplicate
            self.run.hand_off(self.number, lane=self.lane)

    def _postpone(self, seconds: float, cause: Exception, level: int = logging.WARNING) -> NoReturn:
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


def _charge(turn: Turn, usage: Usage | None = None, retries: int = 0) -> None:
    with suppress(GuardUnavailable):  # repeating it would charge twice; the turn's next call carries it
        turn.charge(usage, retries=retries)
