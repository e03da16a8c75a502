"""Declares the options of a `TurnTask`, and checks them when the task is made."""

from guard import Guard, GuardUnavailable, TurnBusy, Usage
from guard.integrations.celery._guarded_task import GuardedTask
from guard.integrations.celery._renewer import LeaseRenewer
from guard.limits import check_seconds

# With any other value than the class's own, Celery drops a message whose turn has not been handed on.
_FIXED = ("acks_late", "reject_on_worker_lost", "retry_on_worker_lost", "acks_on_timeout", "expires")


class TaskWithOptions(GuardedTask):
    """Holds the options of a `TurnTask`. Each attribute can be given to `app.task`."""

    guard: Guard
    lease: float = 60
    """A dead worker keeps its turn for this many seconds. A live one renews the lease."""
    reserve: Usage | None = None
    """This much budget is held for each attempt."""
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
        if not isinstance(self.reserve, Usage | None):
            raise TypeError(f"reserve must be a Usage, not {type(self.reserve).__name__}")
        check_seconds("lease", self.lease)
        check_seconds("patience", self.patience, may_be_zero=True)
        for name in _FIXED:
            if getattr(self, name) != (needed := getattr(TaskWithOptions, name)):
                raise ValueError(f"task {self.name} would lose runs unless {name} is {needed}")
        self.postpone_for = (GuardUnavailable, TurnBusy, *self.postpone_for)
        self.renewer = LeaseRenewer(self.lease)
