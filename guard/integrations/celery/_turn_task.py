"""Define the base class of a task that is one turn of an agent."""

import inspect
from annotationlib import Format
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from celery.exceptions import Reject

from guard import LaneStopped, Run, RunStopped, queues
from guard.integrations.celery._delivery import Delivery
from guard.integrations.celery._lane_task import LaneTask
from guard.integrations.celery._publishing import publish
from guard.integrations.celery._redis_broker import RedisBrokerRepairs
from guard.integrations.celery._retrying import retry_on
from guard.integrations.celery._stored import STORED
from guard.integrations.celery._sweeper import Sweeper
from guard.integrations.celery._waiting import Started


class TurnTask(LaneTask):
    """Run each turn of an agent as one task.

    The body takes a `Turn` and the arguments of `start`, and returns `End`, `Pause` or `Finish`. `app.task`
    takes the options `guard`, `lease`, `reserve`, `resend_after`, `patience` and `postpone_for` for it.
    """

    def __init__(self) -> None:
        super().__init__()
        # Read before `autoretry_for` wraps `run`, and not unwrapped: a decorator may supply arguments.
        # As strings, since annotations may name types that are imported only for checking.
        self._body_signature = inspect.signature(
            self.run, follow_wrapped=False, annotation_format=Format.STRING
        )

    @classmethod
    def on_bound(cls, app: Any) -> None:
        super().on_bound(app)
        app.steps["consumer"].add(RedisBrokerRepairs)
        app.steps["worker"].add(Sweeper)

    def start(self, run: Run, /, *args: Any, lane: str = "main", **kwargs: Any) -> Started:
        """Store these arguments with the run, and publish the lane's task. Every turn's body is given them.

        Repeating it is safe.
        """
        self._check_run(run)
        try:
            self._body_signature.bind(None, *args, **kwargs)  # `None` stands for the turn
        except TypeError as error:
            raise TypeError(f"task {self.name}: {error}") from None
        args, kwargs = self._dump_models(args, kwargs)
        with suppress(RunStopped, LaneStopped):
            if message := self.store(run, lane, args, kwargs):
                self.publish_turn((run.id, message.epoch, lane, message.number), args, kwargs)
        return Started(run)

    def resume(self, run: Run, /, lane: str = "main") -> Started:
        """Publish the next turn of a lane that is paused, or waits for a budget. Repeating it is safe."""
        self._check_run(run)
        with suppress(RunStopped, LaneStopped):
            if message := queues.resume(run, lane):
                task = self.app.tasks.get(message.task)
                if isinstance(task, TurnTask):  # or else a worker that has the lane's task publishes it
                    task.publish_stored(message)
        return Started(run)

    def _check_run(self, run: Run) -> None:
        if not isinstance(run, Run):
            raise TypeError(f"run must be a Run from Guard.start, not {type(run).__name__}")
        if self.app.conf.task_always_eager:
            raise RuntimeError(f"task {self.name} needs a worker, and cannot run under task_always_eager")

    def apply_async(self, args: Any = None, kwargs: Any = None, *more: Any, **options: Any) -> Any:
        address, args = tuple(args or ())[:4], tuple(args or ())[4:]
        args, kwargs = self._dump_models(args, kwargs, options.get("serializer"))
        return publish(self.app, partial(super().apply_async, (*address, *args), kwargs, *more), options)

    def _dump_models(
        self, args: Sequence[Any], kwargs: Any, serializer: str | None = None
    ) -> tuple[Any, Any]:
        """Do what `pydantic=True` asks. Celery itself would take a message's arguments for the body's."""
        dump = getattr(self, "_dump_pydantic_arguments", None)
        if dump and (serializer or self.serializer) != "pickle":
            (_, *args), kwargs = dump((None, *args), kwargs)  # `None` stands for the turn
        return args, kwargs

    def __call__(self, run_id: str, epoch: str, lane: str, number: int, /, *args: Any, **kwargs: Any) -> None:
        # Celery wraps `run` for `autoretry_for`, so the protocol stays outside it.
        Delivery(self, self.guard.run(run_id, epoch=epoch), epoch, lane, number, args, kwargs).handle()

    def _is_never_retried(self, error: BaseException) -> bool:
        return super()._is_never_retried(error) or isinstance(error, (Reject, *self.passing_errors))

    def _retry(self, args: Any, kwargs: Any, *more: Any, **options: Any) -> Any:
        if args is not None or kwargs is not None:
            options["headers"] = {**(options.get("headers") or self.request.headers or {}), STORED: ""}
        if args is not None:
            args = (*(self.request.args or ())[:4], *args)
        try:
            return retry_on(partial(super()._retry, args, kwargs, *more, **options), Reject, self.patience)
        except Reject as unpublished:  # Celery would drop the message
            raise Reject(str(unpublished), requeue=True) from unpublished
