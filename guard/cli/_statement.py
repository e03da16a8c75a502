"""Add up a shared budget's counters by label value, model and period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from guard import BudgetStatus, SharedBudget
from guard.cli._counters import period_name

DIMENSIONS = ("value", "model", "period")


@dataclass(slots=True)
class Line:
    """One row of a statement. A dimension that it sums over is `None`, and so are the `runs` of a model."""

    value: str | None = None
    model: str | None = None
    period: str | None = None
    starts_at: float = 0
    nanodollars: int = 0
    tokens: int = 0
    runs: int | None = None

    @classmethod
    def sum(cls, lines: Sequence[Self]) -> Self:
        return cls(
            nanodollars=sum(line.nanodollars for line in lines),
            tokens=sum(line.tokens for line in lines),
            runs=sum(line.runs or 0 for line in lines),
        )


class Statement:
    """What one budget has counted in the periods that overlap `since` to `until`, which are local times."""

    def __init__(
        self,
        budget: SharedBudget,
        value: str | None,
        by: Sequence[str],
        since: datetime | None,
        until: datetime | None,
    ) -> None:
        self.budget, self.value = budget, value
        self.by = [*dict.fromkeys(by)] or ["value" if budget.per and value is None else "period"]
        self.has_runs = "model" not in self.by
        self.periods: dict[float, str] = {}
        """The name of each period that has been added, by its start."""
        zone = ZoneInfo(budget.zone)
        self._since, self._until = (moment and moment.replace(tzinfo=zone) for moment in (since, until))
        self._lines: dict[tuple[str | None, str | None, float], Line] = {}

    def add(self, counter: BudgetStatus) -> None:
        is_early = self._since and counter.resets_at and counter.resets_at <= self._since
        is_late = self._until and counter.starts_at and counter.starts_at >= self._until
        if is_early or is_late or not (counter.tokens or counter.cost or (counter.runs and self.has_runs)):
            return
        starts_at = counter.starts_at.timestamp() if counter.starts_at else 0
        if starts_at not in self.periods:
            self.periods[starts_at] = period_name(self.budget, counter.starts_at)
        value = counter.value if "value" in self.by else self.value
        period, starts_at = (self.periods[starts_at], starts_at) if "period" in self.by else (None, 0)
        for model, spent in [(None, counter)] if self.has_runs else counter.by_model.items():
            line = self._lines.setdefault((value, model, starts_at), Line(value, model, period, starts_at))
            line.nanodollars += round(spent.cost * 1e9)
            line.tokens += spent.tokens
            if self.has_runs:
                line.runs = (line.runs or 0) + counter.runs

    def lines(self) -> list[Line]:
        """Return the newest periods first, and within each the dearest."""
        return sorted(
            self._lines.values(),
            key=lambda it: (-it.starts_at, -it.nanodollars, -it.tokens, it.value or "", it.model or ""),
        )

    @property
    def span(self) -> str:
        first, last = self.periods[min(self.periods)], self.periods[max(self.periods)]
        return first if first == last else f"{first} to {last}"
