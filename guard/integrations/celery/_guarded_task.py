"""Define the base class of any task that calls the guard."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from celery import Task

from guard import BudgetSpent, LaneStopped, RunNotFound, RunStopped, TurnDone, queues
from guard.integrations.celery._reconnecting import mend_reconnecting

if TYPE_CHECKING:
    AnyTask = Task[..., Any]
else:
    AnyTask = Task


class GuardedTask(AnyTask):
    """Let an ordinary task call the guard: a stop is never retried, and is logged as expected."""

    throws: tuple[type[Exception], ...] = (RunStopped, LaneStopped, BudgetSpent)
    new_context_on_retry = True
    """A retry or a redelivery starts its loop again, so what it reads once more is no stall."""

    @classmethod
    def on_bound(cls, app: Any) -> None:
        mend_reconnecting()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_repeat = self.request.retries or (self.request.delivery_info or {}).get("redelivered")
        with queues.restarted() if is_repeat and self.new_context_on_retry else nullcontext():
            return super().__call__(*args, **kwargs)

    def retry(
        self,
        args: Any = None,
        kwargs: Any = None,
        exc: BaseException | None = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        cause = exc or sys.exception()
        if cause and self._is_never_retried(cause):
            raise cause
        if isinstance(cause, BudgetSpent) and not options.get("eta") and self._retries_unawares(cause):
            raise cause
        return self._retry(args, kwargs, exc, *more, **options)

    def _is_never_retried(self, error: BaseException) -> bool:
        return isinstance(error, RunStopped | LaneStopped | RunNotFound | TurnDone)

    def _retries_unawares(self, spent: BudgetSpent) -> bool:
        """Say whether `autoretry_for` catches it only by a base class, with waits meant for brief faults."""
        caught = tuple(getattr(self, "autoretry_for", ()))
        return isinstance(spent, caught) and BudgetSpent not in caught

    def _retry(self, *arguments: Any, **options: Any) -> Any:
        return super().retry(*arguments, **options)
