"""Declare the options of a `TurnTask`, and check them when the task is made and annotated."""

from functools import cached_property
from typing import Any

from guard import BudgetSpent, Guard, GuardUnavailable, TurnBusy, Usage
from guard.integrations.celery._guarded_task import GuardedTask
from guard.integrations.celery._renewer import LeaseRenewer
from guard.limits import check_seconds

# With any other value than the class's own, Celery drops a message whose turn has not been handed on.
_FIXED = ("acks_late", "reject_on_worker_lost", "retry_on_worker_lost", "acks_on_timeout", "expires")


class TaskWithOptions(GuardedTask):
    """Hold the options of a `TurnTask`. Each attribute can be given to `app.task`."""

    guard: Guard
    lease: float = 60
    """A dead worker keeps its turn for this many seconds. A live one renews the lease."""
    reserve: Usage | None = None
    """This much budget is held for each attempt."""
    resend_after: float | None = 60
    """A lane that is silent for this many seconds is published again. `None` stores no arguments."""
    patience: float = 600
    """A call to Redis or the broker is resent for this many seconds before the message is put back."""
    postpone_for: tuple[type[Exception], ...] = ()
    """These errors of the body mean "try later", at no charge and without using up `max_retries`."""

    acks_late = reject_on_worker_lost = True
    retry_on_worker_lost = acks_on_timeout = False
    expires = None
    ignore_result = True  # the verdict is in the guard
    typing = False  # a message's arguments are not the body's; `start` checks those

    def __init__(self) -> None:
        if not isinstance(getattr(self, "guard", None), Guard):
            raise TypeError(f"task {self.name} needs the option guard=, a blocking Guard")
        _check(self)

    @classmethod
    def on_bound(cls, app: Any) -> None:
        super().on_bound(app)
        try:
            _check(cls)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error}; see the app's task_annotations") from None

    # These are worked out on first use, as annotations are applied after `__init__`.

    @cached_property
    def renewer(self) -> LeaseRenewer:
        return LeaseRenewer(self.lease)

    @cached_property
    def passing_errors(self) -> tuple[type[Exception], ...]:
        """The errors of a body after which its turn is put off."""
        return GuardUnavailable, TurnBusy, BudgetSpent, *self.postpone_for


def _check(task: TaskWithOptions | type[TaskWithOptions]) -> None:
    if not isinstance(task.reserve, Usage | None):
        raise TypeError(f"reserve must be a Usage, not {type(task.reserve).__name__}")
    check_seconds("lease", task.lease)
    if task.resend_after is not None:
        check_seconds("resend_after", task.resend_after)
    check_seconds("patience", task.patience, may_be_zero=True)
    for name in _FIXED:
        if getattr(task, name) != (needed := getattr(TaskWithOptions, name)):
            raise ValueError(f"task {task.name} would lose runs unless {name} is {needed}")
