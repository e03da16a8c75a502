"""Defines the base class of any task that calls the guard."""

import sys
from typing import TYPE_CHECKING, Any

from celery import Task

from guard import RunNotFound, RunStopped, TurnDone

if TYPE_CHECKING:
    AnyTask = Task[..., Any]
else:
    AnyTask = Task


class GuardedTask(AnyTask):
    """Lets an ordinary task call the guard: a stop is never retried, and is logged as expected."""

    throws: tuple[type[Exception], ...] = (RunStopped,)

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
        return self._retry(args, kwargs, exc, *more, **options)

    def _is_never_retried(self, error: BaseException) -> bool:
        return isinstance(error, RunStopped | RunNotFound | TurnDone)

    def _retry(self, *arguments: Any, **options: Any) -> Any:
        return super().retry(*arguments, **options)
