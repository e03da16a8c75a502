"""Define the errors. Each rebuilds itself from its JSON-safe `args`, so it survives a result backend.

Result backends store the name of this module with each error, so it must not move.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self

from guard._models.records import Reason, Verdict


class GuardError(Exception):
    """The base of all the guard's errors; raised itself for faults that waiting will not mend."""

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        """Leave out all but `args`, such as a stopped agent's messages."""
        return type(self), self.args


class _Interruption(GuardError):
    """An error that breaks an agent's loop off. An integration hands back the work so far on it."""

    messages: Any = None
    """The history so far, in the framework's own types. It stays in this process."""
    output: Any = None
    """The answer, if the model gave one."""


class RunStopped(_Interruption):
    """The run has its verdict."""

    def __init__(self, run_id: str, verdict: Verdict | Mapping[str, Any]) -> None:
        self.run_id = run_id
        self.verdict = Verdict.model_validate(verdict)
        super().__init__(run_id, self.verdict.model_dump(mode="json"))

    def __str__(self) -> str:
        note = f": {self.verdict.note!r}" if self.verdict.note else ""
        why = f": {self.verdict.explanation}" if self.verdict.explanation else ""
        return f"run {self.run_id!r} has ended as {self.verdict}{note}{why}"


class LaneStopped(_Interruption):
    """A stall has ended this lane, under `on_lane_stuck="stop_lane"`. The run goes on."""

    def __init__(self, run_id: str, lane: str, reason: str) -> None:
        super().__init__(run_id, lane, str(reason))
        self.run_id, self.lane, self.reason = run_id, lane, Reason.named(reason)

    def __str__(self) -> str:
        return f"lane {self.lane!r} of run {self.run_id!r} has ended as stuck/{self.reason}"


class BudgetSpent(_Interruption):
    """A shared budget has no room. This is no verdict: a run goes on once it resets or is raised."""

    def __init__(
        self,
        budget: str,
        value: str | None,
        unit: str,
        spent: float,
        limit: float,
        resets_at: datetime | str | None,
    ) -> None:
        self.budget, self.value, self.unit, self.spent, self.limit = budget, value, unit, spent, limit
        self.resets_at = datetime.fromisoformat(resets_at) if isinstance(resets_at, str) else resets_at
        super().__init__(budget, value, unit, spent, limit, self.resets_at and self.resets_at.isoformat())

    def __str__(self) -> str:
        whose = "" if self.value is None else f" of {self.value!r}"
        state = "is spent" if self.spent >= self.limit else "has too little left for the reserve"
        if self.unit == "cost":
            amounts = f"a cost of {_dollars(self.spent)} against {_dollars(self.limit)}"
        else:
            amounts = f"{self.spent:,} of {self.limit:,} {self.unit}"
        reset = f"resets at {self.resets_at:%Y-%m-%d %H:%M:%S} UTC" if self.resets_at else "never resets"
        return f"the shared budget {self.budget!r}{whose} {state}, with {amounts}; it {reset}"


def _dollars(amount: float) -> str:
    cents, exact = f"${amount:,.2f}", f"${amount:,.9f}".rstrip("0")
    return max(cents, exact, key=len)


class RunNotFound(GuardError):
    """No such run: it was never started, has expired, or was started anew since this turn began."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"run {self.run_id!r} was never started, or has expired"


class TurnBusy(GuardError):
    """Another attempt holds the turn, or other holds leave no room. Try again in `retry_after` seconds."""

    def __init__(self, run_id: str, lane: str, number: int, retry_after: float) -> None:
        super().__init__(run_id, lane, number, retry_after)
        self.run_id, self.lane, self.number, self.retry_after = run_id, lane, number, retry_after

    def __str__(self) -> str:
        return f"{_name(self)} is busy; try again in {self.retry_after:g} s"


class TurnDone(GuardError):
    """Another attempt has ended the turn, with this `checkpoint`.

    `finished`: it ended with `finish`, so nothing follows it.
    `handed_off`: its hand-off is recorded, or the next turn has begun.
    `paused`: it paused a task's lane, so nothing follows it until a resume.
    """

    def __init__(
        self,
        run_id: str,
        lane: str,
        number: int,
        checkpoint: str | None,
        finished: bool,
        handed_off: bool,
        paused: bool = False,
    ) -> None:
        super().__init__(run_id, lane, number, checkpoint, finished, handed_off, paused)
        self.run_id, self.lane, self.number = run_id, lane, number
        self.checkpoint, self.finished = checkpoint, finished
        self.handed_off, self.paused = handed_off, paused

    def __str__(self) -> str:
        return f"{_name(self)} has ended already"


class Unguarded(GuardError):
    """Models were called in a `guarded` block, and no guard saw any of the calls."""

    output: Any = None
    """The last reply. It stays in this process."""

    def __init__(self, calls: int) -> None:
        super().__init__(calls)
        self.calls = calls

    def __str__(self) -> str:
        return (
            f"no guard saw the {self.calls} model call{'s' * (self.calls != 1)} in this `guarded` block, "
            "which only names a run: give `create_agent` a `GuardMiddleware`, or put a `Conversation`'s "
            "`before` and `after` around the model call in a graph's node"
        )


class GuardUnavailable(GuardError):
    """Redis gave no answer in time. The call may have been applied, or may still be."""

    _resend: Callable[[], Any] | None = None

    def retry(self) -> Any:
        """Send the very same request again, and return what the call would have. Await it under asyncio."""
        if self._resend is None:
            raise GuardError("this error no longer has its request; make the call again instead")
        return self._resend()


def _name(error: TurnBusy | TurnDone) -> str:
    return f"turn {error.number} in lane {error.lane!r} of run {error.run_id!r}"
