"""Prepare a shared budget's counters for display."""

from datetime import datetime
from zoneinfo import ZoneInfo

lazy from rich.console import Console
lazy from rich.text import Text

from guard import BudgetStatus, Policy, SharedBudget
from guard.cli._budgets import Gauge
from guard.cli._layout import Row, gauge_cells
from guard.cli._words import dollars, duration, printable

LIMITS = ("max_cost", "max_tokens", "max_runs")
_NEARLY_SPENT: float = Policy.model_fields["warn_at"].default
_PERIOD_FORMATS = {"month": "%Y-%m", "week": "%Y-%m-%d", "day": "%Y-%m-%d", "hour": "%Y-%m-%d %H:%M%:z"}


class SharedGauge(Gauge):
    """How much of one of its limits a counter has used. A limit of 0 is spent from the start."""

    @property
    def share(self) -> float:
        return 1 if self.limit == 0 else super().share

    @property
    def amounts(self) -> str:
        unit = "" if self.name == "cost" else f" {self.name}"
        used = self.show(self.used)
        return f"{used}{unit}, no limit" if self.limit is None else f"{used} of {self.show(self.limit)}{unit}"


def gauges(counter: BudgetStatus) -> list[SharedGauge]:
    return [
        SharedGauge("cost", counter.cost, counter.max_cost, dollars),
        SharedGauge("tokens", counter.weighted_tokens, counter.max_tokens, "{:,}".format),
        SharedGauge("runs", counter.runs, counter.max_runs, "{:,}".format),
    ]


def limited(counter: BudgetStatus) -> list[SharedGauge]:
    """Return the gauges that have a limit. A counter that only meters gives its dollars, or its tokens."""
    cost, tokens, _ = every = gauges(counter)
    return [gauge for gauge in every if gauge.limit is not None] or [cost if counter.cost else tokens]


def fullest(counter: BudgetStatus) -> SharedGauge:
    return max(limited(counter), key=lambda gauge: gauge.share)


def cells(console: Console, counter: BudgetStatus, gauge: SharedGauge, width: int = 20) -> Row:
    drawn, percent, amounts = gauge_cells(console, gauge, is_warned=gauge.share >= _NEARLY_SPENT, width=width)
    mark = " (overridden)" if f"max_{gauge.name}" in counter.overridden else ""
    return drawn, percent, Text.assemble(amounts, (mark, "cyan"))


def heading(name: str, value: str | None, about: str) -> Text:
    return Text.assemble(
        (printable(counter_name(name, value)), "bold"), "  ", (printable(about), "dim not bold")
    )


def counter_name(name: str, value: str | None) -> str:
    return name if value is None else f"{name} {value or "''"}"


def meaning(budget: SharedBudget) -> str:
    """Return the likes of "per tenant, each day in Europe/Berlin"."""
    whose = f"per {budget.per}" if budget.per else "for all runs"
    if budget.period == "total":
        return f"{whose}, in total"
    zone = f" in {budget.zone}" if isinstance(budget.period, str) else ""
    return f"{whose}, each {budget.period_name}{zone}"


def reset(counter: BudgetStatus) -> str:
    if not counter.resets_at:
        return "never resets"
    return f"resets in {duration(counter.resets_at - counter.taken_at)}"


def period_name(budget: SharedBudget, starts_at: datetime | None) -> str:
    """Name a period by its start in the budget's own zone, where a month begins on its first day."""
    if starts_at is None:
        return "total"
    form = _PERIOD_FORMATS.get(budget.period_name, "%Y-%m-%d %H:%M:%SZ")
    return starts_at.astimezone(ZoneInfo(budget.zone)).strftime(form)
