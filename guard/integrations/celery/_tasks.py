"""The base classes of guarded tasks."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from celery import Task
from celery.exceptions import Reject

from guard import Guard, GuardUnavailable, Run, RunNotFound, RunStopped, TurnBusy, TurnDone, Usage
from guard.integrations.celery._delivery import RESENT, Delivery
from guard.integrations.celery._patience import check_seconds, persist
from guard.integrations.celery._redis_broker import RedisBrokerRepairs
from guard.integrations.celery._renewer import Renewer
from guard.integrations.celery._waiting import Started

if TYPE_CHECKING:
    AnyTask = Task[..., Any]
else:
    AnyTask = Task

# With any other value, Celery drops a message whose turn has not been handed on.
_DELIVERY_OPTIONS = {
    "acks_late": True,
    "reject_on_worker_lost": True,
    "retry_on_worker_lost": False,
    "acks_on_timeout": False,
    "expires": None,
}


class GuardedTask(AnyTask):
    """For an ordinary task that calls the guard: a stop is never retried, and is logged as expected."""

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


class TurnTask(GuardedTask):
    """One task a turn. The body takes a `Turn` and the arguments of `start`, and returns `End` or `Finish`.

    The attributes below are options of `app.task`.
    """

    guard: Guard
    lease: float = 60
    """Seconds for which a dead worker keeps its turn. A live one renews the lease."""
    reserve: Usage | None = None
    """Budget to hold for each attempt."""
    patience: float = 600
    """Seconds to keep resending one call to Redis or the broker before the message is put back."""
    postpone_for: tuple[type[Exception], ...] = ()
    """Errors of the body that mean "try later", at no charge and without using up `max_retries`."""

    acks_late = reject_on_worker_lost = True
    retry_on_worker_lost = acks_on_timeout = False
    ignore_result = True  # the verdict is in the guard
    typing = False  # a message's arguments are not the body's; `start` checks those

    def __init__(self) -> None:
        if not isinstance(getattr(self, "guard", None), Guard):
            raise TypeError(f"task {self.name} needs the option guard=, a blocking Guard")
        if not isinstance(self.reserve, Usage | None):
            raise TypeError(f"reserve must be a Usage, not {type(self.reserve).__name__}")
        check_seconds("lease", self.lease)
        check_seconds("patience", self.patience, may_be_zero=True)
        for name, needed in _DELIVERY_OPTIONS.items():
            if getattr(self, name) != needed:
                raise ValueError(f"task {self.name} would lose runs unless {name} is {needed}")
        self.postpone_for = (GuardUnavailable, TurnBusy, *self.postpone_for)
        self.renewer = Renewer(self.lease)

    @classmethod
    def on_bound(cls, app: Any) -> None:
        app.steps["consumer"].add(RedisBrokerRepairs)

    def start(self, run: Run, /, *args: Any, lane: str = "main", **kwargs: Any) -> Started:
        """Publish the lane's task. Every turn's body is given these arguments.

        Repeating it is safe, and sets a lane going again whose message was lost.
        """
        if not isinstance(run, Run):
            raise TypeError(f"run must be a Run from Guard.start, not {type(run).__name__}")
        if self.app.conf.task_always_eager:
            raise RuntimeError(f"task {self.name} needs a worker, and cannot run under task_always_eager")
        _check_lane(lane)
        self.__header__(None, *args, **kwargs)  # type: ignore[attr-defined]
        publish = partial(self._publish_current, run, lane, args, kwargs)
        publish()
        return Started(run, publish)

    def _publish_current(self, run: Run, lane: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        snapshot = run.snapshot()
        state = snapshot.lanes.get(lane)
        begun = state.turn if state else 0
        headers = {RESENT: "yes"} if begun else {}
        self.apply_async((run.id, snapshot.epoch, lane, begun or 1, *args), kwargs, headers=headers)

    def __call__(self, run_id: str, epoch: str, lane: str, number: int, /, *args: Any, **kwargs: Any) -> None:
        # Celery wraps `run` for `autoretry_for`, so the protocol stays outside it.
        Delivery(self, self.guard.run(run_id, epoch=epoch), epoch, lane, number, args, kwargs).handle()

    def _is_never_retried(self, error: BaseException) -> bool:
        return super()._is_never_retried(error) or isinstance(error, (Reject, *self.postpone_for))

    def _retry(self, args: Any, *arguments: Any, **options: Any) -> Any:
        if args is not None:
            args = (*(self.request.args or ())[:4], *args)
        try:
            return persist(partial(super()._retry, args, *arguments, **options), Reject, self.patience)
        except Reject as unpublished:  # Celery would drop the message
            raise Reject(str(unpublished), requeue=True) from unpublished


def _check_lane(lane: str) -> None:
    """A lane that the guard refuses would otherwise fail in a worker, out of the producer's sight."""
    if not isinstance(lane, str):
        raise TypeError(f"lane must be a str, not {type(lane).__name__}")
    if not 0 < len(lane.encode()) <= 256:
        raise ValueError("lane must be 1 to 256 bytes of text")
