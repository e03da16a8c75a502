"""List a run's budgets. lua/lib/records/budgets.lua has the same table for the scripts."""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from guard._models.fields import Count, Dollars, Duration, Positive


class Unit(Enum):
    COUNT = auto()
    DOLLARS = auto()
    TIME = auto()


@dataclass(frozen=True, slots=True)
class RunBudget:
    """One thing that a run can use up."""

    reason: str
    """Its name in warnings and verdicts."""
    counter: str | None
    """The attribute of a snapshot or a verdict that says how much is used."""
    explanation: str
    """Completes "The run was stopped because"."""
    unit: Unit = Unit.COUNT
    judged_by: str | None = None
    """The attribute of a snapshot that its limit is held against, if that is not its counter."""

    @property
    def limit(self) -> str:
        """The field of a policy that limits it."""
        return f"max_{self.reason}"


class Limits(BaseModel):
    """The table of budgets, in order of precedence: each row is a field of `Policy`, with its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_turns: Annotated[
        Positive,
        RunBudget("turns", "turns", "it had used all its turns"),
    ] = 500
    max_wall_time: Annotated[
        Duration | None,
        RunBudget("wall_time", "elapsed", "it ran out of time", Unit.TIME),
    ] = timedelta(hours=2)
    max_tokens: Annotated[
        Positive | None,
        RunBudget("tokens", "tokens", "it ran out of tokens", judged_by="weighted_tokens"),
    ] = 5_000_000
    max_cost: Annotated[
        Dollars | None,
        RunBudget("cost", "cost", "it ran out of dollars", Unit.DOLLARS),
    ] = None
    max_provider_retries: Annotated[
        Count | None,
        RunBudget("provider_retries", "provider_retries", "its model calls were retried too often"),
    ] = 500
    max_context_recoveries: Annotated[
        Count | None,
        RunBudget("context_recoveries", "context_recoveries", "it recovered its context too often"),
    ] = 2
    max_attempts: Annotated[
        Positive | None,
        RunBudget("attempts", None, "one turn was attempted too often"),
    ] = 20


class Counters(BaseModel):
    """What a run has used of each budget that has a counter."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # Each has a default, as a result backend may hold the verdict of a release that lacked it.
    turns: int = 0
    tokens: int = 0
    cost: float = 0
    elapsed: timedelta = timedelta()
    provider_retries: int = 0
    context_recoveries: int = 0


BUDGETS = tuple(
    row for field in Limits.model_fields.values() for row in field.metadata if isinstance(row, RunBudget)
)
