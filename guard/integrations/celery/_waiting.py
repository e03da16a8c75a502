"""Lets a producer wait for a run's verdict."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kombu.exceptions import OperationalError

from guard import GuardUnavailable, Run, Snapshot, Verdict
from guard.integrations.celery._retrying import backoff
from guard.limits import check_seconds

log = logging.getLogger("guard.celery")


def wait_for_verdict(run: Run, timeout: float) -> Verdict:
    """Return the run's verdict, whatever it is, or raise `TimeoutError`. Outages are waited out."""
    return next(snapshot.verdict for snapshot in _watch(run, timeout) if snapshot.verdict)


@dataclass(frozen=True)
class Started:
    """Stands for a lane whose task has been published."""

    run: Run
    _resend: Callable[[], object]

    def wait(self, timeout: float, *, resend_after: float = 900) -> Verdict:
        """Wait as `wait_for_verdict` does, and make up for a message that the broker has lost.

        The lane's task is published again when no worker has called for `resend_after` seconds. The default
        outlasts Celery's longest default backoff, which a second message would cut short.
        """
        check_seconds("resend_after", resend_after)
        snapshots, last_seen, silent_since = _watch(self.run, timeout), None, time.monotonic()
        while not (snapshot := next(snapshots)).verdict:
            if snapshot.last_seen != last_seen or snapshot.paused:
                last_seen, silent_since = snapshot.last_seen, time.monotonic()
            elif time.monotonic() - silent_since >= resend_after:
                silent_since = time.monotonic()
                try:
                    self._resend()
                except (GuardUnavailable, OperationalError) as error:
                    log.warning("the task of silent %r was not published again: %s", self.run, error)
        return snapshot.verdict


def _watch(run: Run, timeout: float) -> Iterator[Snapshot]:
    check_seconds("timeout", timeout, may_be_zero=True)
    for _ in backoff(timeout):
        try:
            outage = None
            yield run.snapshot()
        except GuardUnavailable as error:
            outage = error
    raise TimeoutError(f"no verdict of run {run.id!r} was seen within {timeout:g} s") from outage
