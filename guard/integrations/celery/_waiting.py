"""Let a producer wait for a run's verdict."""

from dataclasses import dataclass

from guard import GuardUnavailable, Run, Verdict
from guard.integrations.celery._retrying import backoff
from guard.limits import check_seconds


def wait_for_verdict(run: Run, timeout: float) -> Verdict:
    """Return the run's verdict, whatever it is, or raise `TimeoutError`. Outages are waited out."""
    check_seconds("timeout", timeout, may_be_zero=True)
    for _ in backoff(timeout):
        try:
            outage = None
            if verdict := run.snapshot().verdict:
                return verdict
        except GuardUnavailable as error:
            outage = error
    raise TimeoutError(f"no verdict of run {run.id!r} was seen within {timeout:g} s") from outage


@dataclass(frozen=True)
class Started:
    """Stand for a lane that has been started or resumed. It goes on whether or not anyone waits."""

    run: Run

    def wait(self, timeout: float) -> Verdict:
        """Wait as `wait_for_verdict` does."""
        return wait_for_verdict(self.run, timeout)
