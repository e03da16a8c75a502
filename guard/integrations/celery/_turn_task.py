"""Defines the base class of a task that is one turn of an agent."""

import inspect
from annotationlib import Format
from collections.abc import Sequence
from functools import partial
from typing import Any

from celery.exceptions import Reject

from guard import Run, limits
from guard.integrations.celery._delivery import RESENT, Delivery
from guard.integrations.celery._options import TaskWithOptions
from guard.integrations.celery._redis_broker import RedisBrokerRepairs
from guard.integrations.celery._retrying import retry_on
from guard.integrations.celery._waiting import Started

# A body's annotations may name types that are imported only for checking.
signature = partial(inspect.signature, annotation_format=Format.STRING)


class TurnTask(TaskWithOptions):
    """Runs each turn of an agent as one task.

    The body takes a `Turn` and the arguments of `start`, and returns `End` or `Finish`. `app.task` takes the
    options `guard`, `lease`, `reserve`, `patience` and `postpone_for` for it.
    """

    def __init__(self) -> None:
        super().__init__()
        # Read before `autoretry_for` wraps `run`, and not unwrapped: a decorator may supply arguments.
        self._body_signature = signature(self.run, follow_wrapped=False)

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
        # Otherwise a bad lane would fail in a worker, out of the producer's sight.
        limits.checked_text("lane", lane, limits.ID_BYTES)
        self._check_arguments(args, kwargs)
        publish = partial(self._publish_current, run, lane, args, kwargs)
        publish()
        return Started(run, publish)

    def _check_arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        try:
            self._body_signature.bind(None, *args, **kwargs)  # `None` stands for the turn
        except TypeError as error:
            raise TypeError(f"task {self.name}: {error}") from None

    def _publish_current(self, run: Run, lane: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        snapshot = run.snapshot()
        state = snapshot.lanes.get(lane)
        begun = state.turn if state else 0
        headers = {RESENT: "yes"} if begun else {}
        self.apply_async((run.id, snapshot.epoch, lane, begun or 1, *args), kwargs, headers=headers)

    def apply_async(self, *arguments: Any, **options: Any) -> Any:
        publish = partial(super().apply_async, *arguments, **options)
        try:
            return publish()
        except AttributeError:  # kombu 5.7 reconnected to declare the queue, and then used its old channel
            return publish()

    def __call__(self, run_id: str, epoch: str, lane: str, number: int, /, *args: Any, **kwargs: Any) -> None:
        # Celery wraps `run` for `autoretry_for`, so the protocol stays outside it.
        Delivery(self, self.guard.run(run_id, epoch=epoch), epoch, lane, number, args, kwargs).handle()

    def _is_never_retried(self, error: BaseException) -> bool:
        return super()._is_never_retried(error) or isinstance(error, (Reject, *self.postpone_for))

    def _retry(self, args: Any, *arguments: Any, **options: Any) -> Any:
        if args is not None:
            args = (*(self.request.args or ())[:4], *args)
        try:
            return retry_on(partial(super()._retry, args, *arguments, **options), Reject, self.patience)
        except Reject as unpublished:  # Celery would drop the message
            raise Reject(str(unpublished), requeue=True) from unpublished
